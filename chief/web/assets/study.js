// What a study's panels are updated with, and the dialog that shows one trial.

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
    const choices = [
      ...new Map((domain.choice ? [...domain.choice, ...values] : values).map(v => [key(v), v])).values(),
    ];
    if (choices.every(choice => typeof choice === 'number')) choices.sort((a, b) => a - b);
    const indices = new Map(choices.map((choice, index) => [key(choice), index]));
    const place = value => (indices.get(key(value)) + 0.5) / choices.length;
    return {name, valueOf, place, choices, ticks: thin(choices, 12)};
  }
  const log =
    Boolean(domain.log_uniform || domain.integer?.log) || (!domain.uniform && !domain.integer && wantsLog(values));
  const [warp, unwarp] = log ? [Math.log, Math.exp] : [Number, Number];
  const [low, high] = extent(values).map(warp);
  const place = value => (high > low ? (warp(value) - low) / (high - low) : 0.5);
  const round = values.every(Number.isInteger) ? Math.round : value => Number(value.toPrecision(log ? 2 : 4));
  const ticks = values.length === 0 ? [] : [0, 1, 2, 3, 4].map(i => round(unwarp(low + ((high - low) * i) / 4)));
  return {name, valueOf, place, log, ticks: [...new Set(ticks)]};
}

/** The value past which a trial is so much worse than most that it would flatten all others in a chart. */
function outlierFence(values, sign) {
  const costs = values.map(value => sign * value).sort((a, b) => a - b);
  const [best, usual] = [costs[0], costs[Math.floor(0.75 * (costs.length - 1))]];
  return sign * (usual > best ? usual + 3 * (usual - best) : Infinity);
}

function studyOf(view, hidesOutliers) {
  const {paths, trials} = view.study;
  const {objective, direction, space} = view.job.tune;
  const scored = trials.filter(trial => trial.objective != null);
  scored.forEach((trial, index) => {
    trial.standing = index / Math.max(1, scored.length - 1);
  });
  const parameters = paths.map((path, index) => ({
    path,
    ...dimensionOf(shortName(path, paths), trial => trial.parameters[index], trials, own(space, path)),
  }));
  const sign = direction === 'maximize' ? -1 : 1;
  const fence = outlierFence(
    scored.map(trial => trial.objective),
    sign,
  );
  const usual = scored.filter(trial => sign * trial.objective <= sign * fence);
  const outcome = dimensionOf(objective, trial => trial.objective, hidesOutliers ? usual : scored);
  const isCut = hidesOutliers && usual.length < scored.length;
  return {
    ...view.study,
    outliers: scored.length - usual.length,
    inRange: value => !isCut || sign * value <= sign * fence,
    objective,
    scored,
    parameters,
    sign,
    best: trials.find(trial => trial.id === view.study.best),
    outcome: {...outcome, place: value => Math.min(1, Math.max(0, outcome.place(value)))},
    isCommand: Boolean(view.job.command),
  };
}

/** With its trailing zeros, so that a column's digits line up. */
const showAligned = value => (/^-?\d+\.\d+$/.test(show(value)) ? value.toPrecision(5) : show(value));
const reachedBy = trial => trial.rungs.at(-1)?.[0];
const trialPoint = (trial, x, y) => ({x, y, trial, tip: `trial ${trial.id}: ${show(y)}`});

function parameterTable(study, trial) {
  return table(
    null,
    study.parameters
      .filter(({valueOf}) => valueOf(trial) != null)
      .map(({path, valueOf}) => [
        h('td.path', {}, path),
        h('td.number', {title: JSON.stringify(valueOf(trial))}, cut(show(valueOf(trial)), 200)),
      ]),
  );
}

function openTrial(study, trial) {
  const series = [...pairedCurves(trial.curves ?? {})]
    .slice(0, 4)
    .map(([name, each]) => [name, each, plot(name, 'short')]);
  const dialog = openDialog(
    [`Trial ${trial.id} `, badge(trial.status)],
    [
      trial.error && h('p.error', {}, trial.error),
      note(`Rank ${show(trial.rank)}, after ${showTime(trial.seconds)}. Its folder is trials/${trial.id}.`),
      parameterTable(study, trial),
      trial.rungs.length > 0 &&
        table(
          [`${study.unit}s`, study.objective],
          trial.rungs.map(rung => rung.map(show)),
        ),
      h(
        'div.grid.small',
        {},
        series.map(([name, , chart]) => h('div', {}, h('h3', {}, name), chart.node)),
      ),
    ],
  );
  dialog.addEventListener('close', () => dropCharts(dialog));
  for (const [, each, chart] of series) drawCurves(chart, each, study.isCommand ? 'step' : study.unit, false);
}
