// A single run's learning curves. A panel is {node, update(view)}, and keeps the user's choices between updates.

/** Each metric with its val_ twin: by name, a list of [label, points]. */
function pairedCurves(curves, evaluations = {}) {
  const pairs = new Map();
  const add = (name, label, points) => {
    const twin = name.replace(/^val_/, '');
    const base = own(curves, twin) ? twin : name;
    pairs.set(base, [...(pairs.get(base) ?? []), [label, points]]);
  };
  for (const [name, points] of Object.entries(curves)) add(name, name, points);
  for (const [name, points] of Object.entries(evaluations)) {
    if (name !== 'evaluator')
      add(
        name,
        `${name} (evaluator)`,
        points.toSorted((a, b) => a[0] - b[0]),
      );
  }
  return pairs;
}

function drawCurves(chart, series, clock, log) {
  const datasets = series.map(([label, points], index) =>
    line(cut(label, 40), along(points, clock), SERIES[index], {pointRadius: points.length <= 40 ? 3 : 0}),
  );
  chart.draw(datasets, axis(clock, {min: 0}), axis('', {log}), {legend: series.length > 1});
}

/** Steps a second between the points of a curve, leaving out those too close together to tell. */
function paceOf(points) {
  const pace = [];
  let from = points[0];
  for (const point of points) {
    if (point[2] - from[2] < 0.3) continue;
    pace.push([...point.slice(0, 3), (point[0] - from[0]) / (point[2] - from[2])]);
    from = point;
  }
  return pace;
}

function curvesPanel() {
  let view;
  const charts = new Map();
  const clock = picker('horizontal axis', ['epoch', 'step', 'seconds'], draw);
  const log = checkbox('log scale', draw);
  const grid = h('div.grid', {});
  const empty = note('No metrics have been logged yet.');

  function draw() {
    const pairs = pairedCurves(view.curves, view.evaluations);
    const pace = view.job.command ? [] : paceOf(view.curves.loss ?? []);
    if (pace.length > 2) pairs.set('steps a second', [['steps a second', pace]]);
    empty.hidden = pairs.size > 0;
    for (const [name, series] of pairs) {
      if (!charts.has(name)) {
        charts.set(name, plot(name));
        grid.append(card(name, [], charts.get(name).node));
      }
      drawCurves(charts.get(name), series, clock.value, log.input.checked);
    }
  }

  return {
    node: [h('div.controls.above', {}, clock, log.node), empty, grid],
    update(next) {
      view = next;
      if (view.job.command) setOptions(clock, [['step', 'report'], 'seconds']);
      draw();
    },
  };
}
