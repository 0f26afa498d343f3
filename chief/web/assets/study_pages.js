// A study's panels. They are updated with what studyOf makes of a view.

/** The shortest end of a path that tells it from the others. */
function shortName(path, paths) {
  const parts = path.split('.');
  const endings = parts.map((part, index) => parts.slice(-index - 1).join('.'));
  return endings.find(end => paths.filter(other => `.${other}`.endsWith(`.${end}`)).length === 1) ?? path;
}

/** How a parameter or the objective lies along an axis. `place` gives a value's position, from 0 to 1. */
function dimensionOf(name, valueOf, trials, domain = {}) {
  const values = trials.map(valueOf).filter(value => value != null);
  if (domain.choice || values.some(value => typeof value !== 'number')) {
    const key = value => JSON.stringify(value);
    const choices = [...new Map((domain.choice ? [...domain.choice, ...values] : values).map(v => [key(v), v])).values()];
    if (choices.every(choice => typeof choice === 'number')) choices.sort((a, b) => a - b);
    const indices = new Map(choices.map((choice, index) => [key(choice), index]));
    const place = value => (indices.get(key(value)) + 0.5) / choices.length;
    return {name, valueOf, place, choices, ticks: thin(choices, 12)};
  }
  const log = Boolean(domain.log_uniform || domain.integer?.log) || (!domain.uniform && !domain.integer && wantsLog(values));
  const [warp, unwarp] = log ? [Math.log, Math.exp] : [Number, Number];
  const [low, high] = extent(values).map(warp);
  const place = value => (high > low ? (warp(value) - low) / (high - low) : 0.5);
  const round = values.every(Number.isInteger) ? Math.round : value => Number(value.toPrecision(3));
  const ticks = values.length === 0 ? [] : [0, 1, 2, 3, 4].map(i => round(unwarp(low + (high - low) * i / 4)));
  return {name, valueOf, place, log, ticks: [...new Set(ticks)]};
}

function studyOf(view) {
  const {paths, trials} = view.study;
  const {objective, direction, space} = view.job.tune;
  const scored = trials.filter(trial => trial.objective != null);
  scored.forEach((trial, index) => { trial.standing = index / Math.max(1, scored.length - 1); });
  const parameters = paths.map((path, index) =>
      ({path, ...dimensionOf(shortName(path, paths), trial => trial.parameters[index], trials, own(space, path))}));
  return {
    ...view.study, objective, scored, parameters,
    sign: direction === 'maximize' ? -1 : 1,
    best: trials.find(trial => trial.id === view.study.best),
    outcome: dimensionOf(objective, trial => trial.objective, scored),
    isCommand: Boolean(view.job.command),
  };
}

const reachedBy = trial => trial.rungs.at(-1)?.[0];
const trialPoint = (trial, x, y) => ({x, y, trial, tip: `trial ${trial.id}: ${show(y)}`});

function parameterTable(study, trial) {
  return table(null, study.parameters.filter(({valueOf}) => valueOf(trial) != null).map(({path, valueOf}) =>
      [h('td.path', {}, path), h('td.number', {title: JSON.stringify(valueOf(trial))}, cut(show(valueOf(trial)), 200))]));
}

function openTrial(study, trial) {
  const series = [...pairedCurves(trial.curves ?? {})].slice(0, 4).map(([name, each]) => [name, each, plot(name, 'short')]);
  const dialog = openDialog([`Trial ${trial.id} `, badge(trial.status)], [
    trial.error && h('p.error', {}, trial.error),
    note(`Rank ${show(trial.rank)}, after ${showTime(trial.seconds)}. Its folder is trials/${trial.id}.`),
    parameterTable(study, trial),
    trial.rungs.length > 0 && table([`${study.unit}s`, study.objective], trial.rungs.map(rung => rung.map(show))),
    h('div.grid.small', {}, series.map(([name, , chart]) => h('div', {}, h('h3', {}, name), chart.node))),
  ]);
  dialog.addEventListener('close', () => dropCharts(dialog));
  for (const [, each, chart] of series) drawCurves(chart, each, study.isCommand ? 'step' : study.unit, false);
}

function historyPanel() {
  const chart = plot('the objective of each trial');
  const winner = h('div', {});
  return {
    node: h('div.grid.lopsided', {}, card('History', [], chart.node), card('Best trial', [], winner)),
    update(study) {
      const inOrder = study.scored.toSorted((a, b) => a.id - b.id);
      const records = [];
      for (const trial of inOrder) {
        if (!(study.sign * trial.objective >= study.sign * records.at(-1)?.y)) records.push(trialPoint(trial, trial.id, trial.objective));
      }
      if (records.length > 0) records.push({...records.at(-1), x: inOrder.at(-1).id});
      const budgets = [...new Set(inOrder.map(reachedBy))].sort((a, b) => b - a);
      const groups = budgets.map((budget, index) => dots(
          budgets.length > 1 ? `to ${study.unit} ${show(budget)}` : 'trials',
          inOrder.filter(trial => reachedBy(trial) === budget).map(trial => trialPoint(trial, trial.id, trial.objective)),
          standingColour(index / Math.max(1, budgets.length - 1), 0.85), inOrder.length));
      const across = axis('trial', {grace: '2%', min: 0});
      across.ticks.precision = 0;
      chart.draw([line('best so far', records, SERIES[7], {stepped: 'before'}), ...groups], across,
          axis(study.objective, {log: study.outcome.log}), {legend: true, onTrial: trial => openTrial(study, trial)});
      const {best} = study;
      put(winner, !best ? note('No trial has a result yet.') : [
        h('div.headline', {}, show(best.objective), h('span', {}, study.objective)),
        h('p.note', {}, h('button.link', {onclick: () => openTrial(study, best)}, `Trial ${best.id}`),
            `, after ${count(reachedBy(best), study.unit)}`),
        parameterTable(study, best),
      ]);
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
      return stands ? line(place < 5 ? `trial ${trial.id}` : '', points, SERIES[Math.min(place, 5)], {pointRadius: 2.5}) :
          line('', points, '#8893a570', {borderWidth: 1, pointRadius: points.length === 1 ? 2 : 0});
    });
    chart.draw(datasets, axis(study.isCommand ? 'report' : clock), axis(metric.value, {log: log.input.checked}),
        {legend: true, onTrial: trial => openTrial(study, trial)});
    const total = sum(Object.values(study.counts));
    put(caption, trials.length < total && `${show(trials.length)} of ${count(total, 'trial')} are drawn.`);
  }

  return {
    node: card('Learning curves', [metric, log.node], chart.node, caption),
    update(next) {
      if (!study) log.input.checked = next.outcome.log;
      study = next;
      setOptions(metric, [...new Set([study.objective, ...study.trials.flatMap(trial => Object.keys(trial.curves ?? {}))])]);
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
      const results = study.trials.flatMap(trial => trial.rungs.map(([budget, value]) =>
          ({trial, budget, value, wentOn: reachedBy(trial) > budget})));
      const budgets = [...new Set([...study.rungs, ...results.map(result => result.budget)])].sort((a, b) => a - b);
      // Spread out by id, so that a trial keeps its place from one update to the next.
      const pointOf = ({trial, budget, value}) => trialPoint(trial, budgets.indexOf(budget) + (trial.id * 0.618 % 1 - 0.5) * 0.55, value);
      const pointsWhere = wentOn => thin(results.filter(result => result.wentOn === wentOn), 3000).map(pointOf);
      chart.draw(
          [dots('went on', pointsWhere(true), standingColour(0, 0.85), results.length), dots('ended here', pointsWhere(false), '#8893a5aa', results.length)],
          choiceAxis('', budgets.map(budget => count(budget, study.unit))), axis(study.objective, {log: wantsLog(results.map(result => result.value))}),
          {legend: true, onTrial: trial => openTrial(study, trial)});
      put(figures, table([`${study.unit}s`, 'trials', 'went on', 'best', 'median'], budgets.map(budget => {
        const here = results.filter(result => result.budget === budget);
        const values = here.map(result => result.value).sort((a, b) => study.sign * (a - b));
        const median = here.length > 0 ? (values[(here.length - 1) >> 1] + values[here.length >> 1]) / 2 : null;
        return [budget, here.length, here.filter(result => result.wentOn).length, values[0], median].map(show);
      })));
    },
  };
}

function choiceAxis(title, labels) {
  return axis(title, {
    min: -0.5,
    max: labels.length - 0.5,
    afterBuildTicks: scale => { scale.ticks = thin(labels.map((label, value) => ({value})), 10); },
    ticks: {callback: index => cut(labels[index] ?? '', 14), maxRotation: 0},
  });
}

function importancePanel() {
  const bars = h('div', {});
  return {
    node: card('Parameter importance', [], bars, note('The share of the variance in the trials’ ranks that each explains alone.')),
    update(study) {
      const most = Math.max(0.01, ...study.importance.map(([, share]) => share));
      put(bars, study.importance.map(([path, share]) => h('div.importance', {},
          h('div.path', {}, path), meter(share / most), h('b', {}, `${Math.round(100 * share)}%`))));
    },
  };
}

function slicesPanel() {
  const MOST = 6;
  const charts = [];
  const grid = h('div.grid.small', {});
  return {
    node: card('The objective by parameter', [], grid),
    update(study) {
      const chosen = study.importance.slice(0, MOST).map(([path]) => study.parameters.find(each => each.path === path));
      chosen.forEach(({name, valueOf, place, choices, log}, index) => {
        if (!charts[index]) grid.append((charts[index] = plot('the objective by one parameter', 'short')).node);
        const trials = thin(study.scored.filter(trial => valueOf(trial) != null), 1500).reverse();
        const across = trial => (choices ? place(valueOf(trial)) * choices.length - 0.5 + (trial.id * 0.618 % 1 - 0.5) * 0.3 : valueOf(trial));
        charts[index].draw(
            [dots(name, trials.map(trial => trialPoint(trial, across(trial), trial.objective)), trials.map(trial => standingColour(trial.standing, 0.85)))],
            choices ? choiceAxis(name, choices.map(show)) : axis(name, {log}), axis('', {log: study.outcome.log}),
            {onTrial: trial => openTrial(study, trial)});
      });
    },
  };
}

/** `onFilter` is given a test for trials whenever the user drags along an axis. */
function parallelPanel(onFilter) {
  const [HEIGHT, TOP, BOTTOM, SIDE, LEAST_GAP, MOST_LINES] = [380, 38, 336, 80, 120, 1500];
  let study;
  let dimensions = [];
  let drag = null;
  // By a dimension's index, the places that are kept.
  const brushes = new Map();
  const canvas = h('canvas.parallel', {role: 'img', 'aria-label': 'parallel coordinates'});
  const frame = h('div.scroll', {}, canvas);
  const clear = h('button', {hidden: true, onclick: () => { brushes.clear(); changed(); }}, 'Clear selection');
  const widthOf = () => Math.max(frame.clientWidth, 2 * SIDE + LEAST_GAP * (dimensions.length - 1));
  const placeOf = (trial, {valueOf, place}) => (valueOf(trial) == null ? null : place(valueOf(trial)));
  const passes = trial => [...brushes].every(([index, [low, high]]) => {
    const place = placeOf(trial, dimensions[index]);
    return place != null && low <= place && place <= high;
  });

  function draw() {
    if (!study) return;
    const width = widthOf();
    const xOf = index => SIDE + index * (width - 2 * SIDE) / (dimensions.length - 1);
    // A trial that lacks a parameter passes below its axis.
    const yOf = place => (place == null ? BOTTOM + 26 : BOTTOM - place * (BOTTOM - TOP));
    Object.assign(canvas, {width: width * devicePixelRatio, height: HEIGHT * devicePixelRatio});
    Object.assign(canvas.style, {width: `${width}px`, height: `${HEIGHT}px`});
    const pen = canvas.getContext('2d');
    pen.scale(devicePixelRatio, devicePixelRatio);
    const stroke = (colour, thickness, points) => {
      Object.assign(pen, {strokeStyle: colour, lineWidth: thickness});
      pen.beginPath();
      for (const point of points) pen.lineTo(...point);
      pen.stroke();
    };
    const trace = trial => dimensions.map((dimension, index) => [xOf(index), yOf(placeOf(trial, dimension))]);
    for (const trial of thin(study.scored.filter(each => !passes(each)), MOST_LINES / 3)) stroke('#8893a51c', 1, trace(trial));
    const kept = thin(study.scored.filter(passes), MOST_LINES);
    const opacity = Math.min(0.85, 7 / Math.sqrt(kept.length));
    for (const trial of kept.toReversed()) stroke(standingColour(trial.standing, opacity), kept.length > 200 ? 1 : 1.6, trace(trial));
    if (study.best && passes(study.best)) stroke(SERIES[7], 2.5, trace(study.best));

    const write = (text, x, y, weight, textAlign) => {
      Object.assign(pen, {font: `${weight} 12px ${Chart.defaults.font.family}`, textAlign, textBaseline: 'middle', lineJoin: 'round',
        lineWidth: 4, strokeStyle: cssColour('card'), fillStyle: cssColour('text')});
      pen.strokeText(text, x, y);
      pen.fillText(text, x, y);
    };
    dimensions.forEach((dimension, index) => {
      const x = xOf(index);
      stroke(cssColour('muted'), 1, [[x, TOP], [x, BOTTOM]]);
      if (brushes.has(index)) stroke('#e0533d66', 14, brushes.get(index).map(place => [x, yOf(Math.min(1, Math.max(0, place)))]));
      write(cut(dimension.name, 18), x, 14, 600, 'center');
      for (const tick of dimension.ticks) write(cut(show(tick), 11), x - 7, yOf(Math.min(1, Math.max(0, dimension.place(tick)))), 400, 'right');
      if (study.scored.some(trial => dimension.valueOf(trial) == null)) write('not set', x, yOf(null) + 9, 400, 'center');
    });
  }

  function changed() {
    clear.hidden = brushes.size === 0;
    draw();
    onFilter(passes);
  }

  const placeUnder = event => (BOTTOM - event.offsetY) / (BOTTOM - TOP);
  canvas.addEventListener('pointerdown', event => {
    const index = Math.round((event.offsetX - SIDE) / (widthOf() - 2 * SIDE) * (dimensions.length - 1));
    drag = {index: Math.min(Math.max(index, 0), dimensions.length - 1), from: placeUnder(event)};
    brushes.delete(drag.index);
    canvas.setPointerCapture(event.pointerId);
  });
  canvas.addEventListener('pointermove', event => {
    if (!drag || Math.abs(placeUnder(event) - drag.from) < 0.01) return;
    brushes.set(drag.index, extent([drag.from, placeUnder(event)]));
    draw();
  });
  canvas.addEventListener('lostpointercapture', () => { drag = null; changed(); });
  new ResizeObserver(draw).observe(frame);

  const keys = [swatch(SERIES[7], 'best'), swatch(standingColour(0), 'better'), swatch(standingColour(1), 'worse')];
  return {
    node: card('Parallel coordinates', [clear, keys], frame, note('Drag along an axis to select trials, here and on the leaderboard.')),
    update(next) {
      study = next;
      dimensions = [...study.parameters, study.outcome];
      draw();
    },
  };
}

function leaderboardPanel() {
  const PAGE = 15;
  let study;
  let passes = () => true;
  let order = {column: 0, sign: 1};
  let page = 0;
  const search = h('input', {type: 'search', placeholder: 'Filter', 'aria-label': 'filter', oninput: () => turnTo(0)});
  const rows = h('div', {id: 'leaderboard'});
  const position = h('span', {});
  const [back, on] = [[-1, 'Previous'], [1, 'Next']].map(([step, label]) => h('button', {onclick: () => turnTo(page + step)}, label));

  function turnTo(wanted) {
    const columns = [
      {name: 'rank', valueOf: trial => trial.rank},
      {name: 'trial', valueOf: trial => trial.id, cell: id => h('button.link', {}, String(id))},
      {name: 'status', valueOf: trial => trial.status, cell: badge},
      {...study.outcome, cell: value => h('b', {}, show(value))},
      study.trials.some(trial => 'mean_on_new_seeds' in trial) && {name: 'on new seeds', valueOf: trial => trial.mean_on_new_seeds},
      {name: `${study.unit}s`, valueOf: reachedBy},
      {name: 'time', valueOf: trial => trial.seconds, cell: showTime},
      ...study.parameters,
    ].filter(Boolean);
    const text = search.value.toLowerCase();
    const matches = trial => !text || [String(trial.id), trial.status, ...trial.parameters.map(show)].join('\n').toLowerCase().includes(text);
    const {valueOf} = columns[order.column];
    const compare = (a, b) => (a == null) - (b == null) ||
        order.sign * (typeof a === 'number' && typeof b === 'number' ? a - b : show(a).localeCompare(show(b)));
    const trials = study.trials.filter(trial => passes(trial) && matches(trial)).sort((a, b) => compare(valueOf(a), valueOf(b)));
    page = Math.max(0, Math.min(wanted, Math.ceil(trials.length / PAGE) - 1));
    const shown = trials.slice(page * PAGE, (page + 1) * PAGE);
    const heading = ({name, path}, column) => h('th', {'aria-sort': column === order.column && (order.sign > 0 ? 'ascending' : 'descending')},
        h('button.plain', {title: path ?? name, onclick() {
          order = {column, sign: column === order.column ? -order.sign : 1};
          turnTo(0);
        }}, cut(name, 30)));
    put(rows, table(columns.map(heading), shown.map(trial => h('tr.opens', {title: trial.error, onclick: () => openTrial(study, trial)},
        columns.map(({valueOf, cell}) => h('td', {}, cell ? cell(valueOf(trial)) : cut(show(valueOf(trial)), 40)))))));
    const total = sum(Object.values(study.counts));
    put(position, trials.length === 0 ? 'No trials' : `${show(page * PAGE + 1)}–${show(page * PAGE + shown.length)} of ${show(trials.length)}`,
        study.trials.length < total && ` (the best and a sample of ${show(total)}; halyard study export has all)`);
    back.disabled = page === 0;
    on.disabled = (page + 1) * PAGE >= trials.length;
  }

  return {
    node: card('Leaderboard', search, rows, h('div.pager', {}, position, back, on)),
    filter(test) {
      passes = test;
      turnTo(0);
    },
    update(next) {
      study = next;
      turnTo(page);
    },
  };
}
