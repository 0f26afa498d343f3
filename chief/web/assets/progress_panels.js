// How a study has gone: its history, its trials' curves and its rungs.

function historyPanel(controls) {
  const chart = plot('the objective of each trial');
  const winner = h('div', {});
  return {
    node: h('div.grid.lopsided', {}, card('History', controls, chart.node), card('Best trial', [], winner)),
    update(study) {
      const inOrder = study.scored.filter(trial => study.inRange(trial.objective)).toSorted((a, b) => a.id - b.id);
      const records = [];
      for (const trial of inOrder) {
        if (!(study.sign * trial.objective >= study.sign * records.at(-1)?.y))
          records.push(trialPoint(trial, trial.id, trial.objective));
      }
      if (records.length > 0) records.push({...records.at(-1), x: inOrder.at(-1).id});
      const budgets = [...new Set(inOrder.map(reachedBy))].sort((a, b) => b - a);
      const groups = budgets.map((budget, index) =>
        dots(
          budgets.length > 1 ? `to ${study.unit} ${show(budget)}` : 'trials',
          inOrder
            .filter(trial => reachedBy(trial) === budget)
            .map(trial => trialPoint(trial, trial.id, trial.objective)),
          standingColour(index / Math.max(1, budgets.length - 1), 0.85),
          inOrder.length,
        ),
      );
      const across = axis('trial', {bounds: 'data', offset: true});
      across.ticks.precision = 0;
      chart.draw(
        [line('best so far', records, SERIES[7], {stepped: 'before'}), ...groups],
        across,
        axis(study.objective, {log: study.outcome.log}),
        {legend: true, onTrial: trial => openTrial(study, trial)},
      );
      const {best} = study;
      put(
        winner,
        !best
          ? note('No trial has a result yet.')
          : [
              h('div.headline', {}, show(best.objective), h('span', {}, study.objective)),
              h(
                'p.note',
                {},
                h('button.link', {onclick: () => openTrial(study, best)}, `Trial ${best.id}`),
                `, after ${count(reachedBy(best), study.unit)}`,
              ),
              parameterTable(study, best),
            ],
      );
    },
  };
}

function trialCurvesPanel() {
  let study;
  const chart = plot('the learning curves of the trials');
  const metric = picker('metric', [], draw);
  const log = checkbox('log scale', draw);
  const caption = note('');

  function draw() {
    const clock = study.isCommand ? 'step' : study.unit;
    const trials = study.trials.filter(trial => own(trial.curves, metric.value));
    const datasets = trials.map((trial, place) => {
      const points = along(trial.curves[metric.value], clock).map(({x, y}) => trialPoint(trial, x, y));
      const stands = place < 5 || trial.status === 'running';
      return stands
        ? line(place < 5 ? `trial ${trial.id}` : '', points, SERIES[Math.min(place, 5)], {
            pointRadius: points.length <= 20 ? 2.5 : 0,
          })
        : line('', points, '#8893a570', {borderWidth: 1, pointRadius: points.length === 1 ? 2 : 0});
    });
    chart.draw(datasets, axis(study.isCommand ? 'report' : clock), axis(metric.value, {log: log.input.checked}), {
      legend: true,
      onTrial: trial => openTrial(study, trial),
    });
    const total = sum(Object.values(study.counts));
    put(caption, trials.length < total && `${show(trials.length)} of ${count(total, 'trial')} are drawn.`);
  }

  return {
    node: card('Learning curves', [metric, log.node], chart.node, caption),
    update(next) {
      if (!study) log.input.checked = next.outcome.log;
      study = next;
      setOptions(metric, [
        ...new Set([study.objective, ...study.trials.flatMap(trial => Object.keys(trial.curves ?? {}))]),
      ]);
      draw();
    },
  };
}

function rungsPanel() {
  const chart = plot('the results at each rung', 'short');
  const figures = h('div', {});
  return {
    node: card('Rungs', [], chart.node, figures),
    update(study) {
      const results = study.trials.flatMap(trial =>
        trial.rungs.map(([budget, value]) => ({trial, budget, value, wentOn: reachedBy(trial) > budget})),
      );
      const budgets = [...new Set([...study.rungs, ...results.map(result => result.budget)])].sort((a, b) => a - b);
      // Spread out by id, so that a trial keeps its place from one update to the next.
      const pointOf = ({trial, budget, value}) =>
        trialPoint(trial, budgets.indexOf(budget) + (((trial.id * 0.618) % 1) - 0.5) * 0.55, value);
      const pointsWhere = wentOn =>
        thin(
          results.filter(result => result.wentOn === wentOn && study.inRange(result.value)),
          3000,
        ).map(pointOf);
      chart.draw(
        [
          dots('went on', pointsWhere(true), standingColour(0, 0.85), results.length),
          dots('ended here', pointsWhere(false), '#8893a5aa', results.length),
        ],
        choiceAxis(
          '',
          budgets.map(budget => count(budget, study.unit)),
        ),
        axis(study.objective, {log: wantsLog(results.map(result => result.value).filter(study.inRange))}),
        {legend: true, onTrial: trial => openTrial(study, trial)},
      );
      put(
        figures,
        table(
          [`${study.unit}s`, 'trials', 'went on', 'best', 'median'],
          budgets.map(budget => {
            const here = results.filter(result => result.budget === budget);
            const values = here.map(result => result.value).sort((a, b) => study.sign * (a - b));
            const median = here.length > 0 ? (values[(here.length - 1) >> 1] + values[here.length >> 1]) / 2 : null;
            return [budget, here.length, here.filter(result => result.wentOn).length, values[0], median].map(show);
          }),
        ),
      );
    },
  };
}
