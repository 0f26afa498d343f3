// How a study's parameters bear on its objective.

function importancePanel() {
  const bars = h('div', {});
  return {
    node: card(
      'Parameter importance',
      [],
      bars,
      note('The share of the variance in the trials’ ranks that each explains alone.'),
    ),
    update(study) {
      const most = Math.max(0.01, ...study.importance.map(([, share]) => share));
      put(
        bars,
        study.importance.map(([path, share]) =>
          h(
            'div.importance',
            {},
            h('div.path', {}, path),
            meter(share / most),
            h('b', {}, `${Math.round(100 * share)}%`),
          ),
        ),
      );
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
        const trials = thin(
          study.scored.filter(trial => valueOf(trial) != null && study.inRange(trial.objective)),
          1500,
        ).reverse();
        const across = trial =>
          choices
            ? place(valueOf(trial)) * choices.length - 0.5 + (((trial.id * 0.618) % 1) - 0.5) * 0.3
            : valueOf(trial);
        charts[index].draw(
          [
            dots(
              name,
              trials.map(trial => trialPoint(trial, across(trial), trial.objective)),
              trials.map(trial => standingColour(trial.standing, 0.85)),
            ),
          ],
          choices ? choiceAxis(name, choices.map(show)) : axis(name, {log}),
          axis('', {log: study.outcome.log}),
          {onTrial: trial => openTrial(study, trial)},
        );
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
  const clear = h(
    'button',
    {
      hidden: true,
      onclick: () => {
        brushes.clear();
        changed();
      },
    },
    'Clear selection',
  );
  const widthOf = () => Math.max(frame.clientWidth, 2 * SIDE + LEAST_GAP * (dimensions.length - 1));
  const placeOf = (trial, {valueOf, place}) => (valueOf(trial) == null ? null : place(valueOf(trial)));
  const passes = trial =>
    [...brushes].every(([index, [low, high]]) => {
      const place = placeOf(trial, dimensions[index]);
      return place != null && low <= place && place <= high;
    });

  function draw() {
    if (!study) return;
    const width = widthOf();
    const xOf = index => SIDE + (index * (width - 2 * SIDE)) / (dimensions.length - 1);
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
    for (const trial of thin(
      study.scored.filter(each => !passes(each)),
      MOST_LINES / 3,
    ))
      stroke('#8893a51c', 1, trace(trial));
    const kept = thin(study.scored.filter(passes), MOST_LINES);
    const opacity = Math.min(0.85, 7 / Math.sqrt(kept.length));
    for (const trial of kept.toReversed())
      stroke(standingColour(trial.standing, opacity), kept.length > 200 ? 1 : 1.6, trace(trial));
    if (study.best && passes(study.best)) stroke(SERIES[7], 2.5, trace(study.best));

    const write = (text, x, y, weight, textAlign) => {
      Object.assign(pen, {
        font: `${weight} 12px ${Chart.defaults.font.family}`,
        textAlign,
        textBaseline: 'middle',
        lineJoin: 'round',
        lineWidth: 4,
        strokeStyle: cssColour('card'),
        fillStyle: cssColour('text'),
      });
      pen.strokeText(text, x, y);
      pen.fillText(text, x, y);
    };
    dimensions.forEach((dimension, index) => {
      const x = xOf(index);
      stroke(cssColour('muted'), 1, [
        [x, TOP],
        [x, BOTTOM],
      ]);
      if (brushes.has(index))
        stroke(
          '#e0533d66',
          14,
          brushes.get(index).map(place => [x, yOf(Math.min(1, Math.max(0, place)))]),
        );
      write(cut(dimension.name, 18), x, 14, 600, 'center');
      for (const tick of dimension.ticks)
        write(cut(show(tick), 11), x - 7, yOf(Math.min(1, Math.max(0, dimension.place(tick)))), 400, 'right');
      if (study.scored.some(trial => dimension.valueOf(trial) == null))
        write('not set', x, yOf(null) + 9, 400, 'center');
    });
  }

  function changed() {
    clear.hidden = brushes.size === 0;
    draw();
    onFilter(passes);
  }

  const placeUnder = event => (BOTTOM - event.offsetY) / (BOTTOM - TOP);
  canvas.addEventListener('pointerdown', event => {
    const index = Math.round(((event.offsetX - SIDE) / (widthOf() - 2 * SIDE)) * (dimensions.length - 1));
    drag = {index: Math.min(Math.max(index, 0), dimensions.length - 1), from: placeUnder(event)};
    brushes.delete(drag.index);
    canvas.setPointerCapture(event.pointerId);
  });
  canvas.addEventListener('pointermove', event => {
    if (!drag || Math.abs(placeUnder(event) - drag.from) < 0.01) return;
    brushes.set(drag.index, extent([drag.from, placeUnder(event)]));
    draw();
  });
  canvas.addEventListener('lostpointercapture', () => {
    drag = null;
    changed();
  });
  new ResizeObserver(draw).observe(frame);

  const keys = [swatch(SERIES[7], 'best'), swatch(standingColour(0), 'better'), swatch(standingColour(1), 'worse')];
  return {
    node: card(
      'Parallel coordinates',
      [clear, keys],
      frame,
      note('Drag along an axis to select trials, here and on the leaderboard.'),
    ),
    update(next) {
      study = next;
      dimensions = [...study.parameters, study.outcome];
      draw();
    },
  };
}
