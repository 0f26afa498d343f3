// `halyard serve`: the form that starts a study.

const numberInput = (name, more) => h('input', {name, type: 'number', step: 'any', ...more});
const numberIn = input => (input.value === '' ? null : Number(input.value));
const field = (label, input, hint) => h('label.field', {}, h('span', {}, label), input, hint && h('small', {}, hint));

/** "32, 64" or "relu, tanh" or "[3, 3], [5, 5]" */
function parseChoices(text) {
  const parse = (json, otherwise) => {
    try {
      return JSON.parse(json);
    } catch {
      return otherwise;
    }
  };
  return (
    parse(`[${text}]`) ??
    text
      .split(',')
      .map(part => part.trim())
      .filter(Boolean)
      .map(part => parse(part, part))
  );
}

/** A first guess at what to try, given a parameter's own value. */
function domainAround(path, value) {
  if (typeof value !== 'number' || value < 0) return {choice: value === undefined ? [] : [value]};
  if (/(\.rate|dropout|momentum)$/.test(path) || value === 0) return {uniform: {min: 0, max: Math.max(0.5, value)}};
  if (Number.isInteger(value)) return {choice: [...new Set([Math.ceil(value / 2), value, 2 * value])]};
  return {log_uniform: {min: Number((value / 10).toPrecision(3)), max: Number((value * 10).toPrecision(3))}};
}

/** One parameter of the space. `entry` returns its path and domain. */
function rangeRow(values, path = '', domain = {uniform: {}}) {
  const name = h('input', {
    name: 'path',
    list: 'paths',
    required: true,
    value: path,
    placeholder: 'optimizer.learning_rate',
    'aria-label': 'parameter',
    onchange: suggest,
  });
  const kind = picker(
    'kind of range',
    [['log_uniform', 'log-uniform'], 'uniform', 'integer', 'choice', ['json', 'as JSON']],
    () => set({[kind.value]: {}}),
  );
  const [min, max, step] = ['min', 'max', 'step'].map(bound =>
    numberInput(bound, {placeholder: bound, 'aria-label': bound, required: bound !== 'step'}),
  );
  const text = h('input', {name: 'values', required: true, 'aria-label': 'values'});
  const bounds = h('div.bounds', {});

  function suggest() {
    const isBlank = [...bounds.children].every(input => input.value === '');
    if (isBlank && own(values, name.value) !== undefined) set(domainAround(name.value, values[name.value]));
  }

  function set(next) {
    const [first, ...others] = Object.keys(next);
    // The fields cannot say conditions, cases or a logarithmic integer.
    kind.value = others.length > 0 || first === 'cases' || next.integer?.log ? 'json' : first;
    const range = next[first];
    for (const input of [min, max, step]) input.value = range[input.name] ?? (input === step ? '' : input.value);
    text.value =
      Array.isArray(range) && kind.value === 'choice'
        ? range.map(value => JSON.stringify(value)).join(', ')
        : kind.value === 'json' && first !== 'json'
          ? JSON.stringify(next)
          : '';
    text.placeholder = kind.value === 'choice' ? '32, 64, 128' : '{"choice": [1, 2], "when": {…}}';
    put(bounds, ['choice', 'json'].includes(kind.value) ? text : [min, max, kind.value === 'integer' && step]);
  }

  set(domain);
  const node = h(
    'div.range',
    {},
    name,
    kind,
    bounds,
    h('button', {type: 'button', onclick: () => node.remove()}, 'Remove'),
  );
  node.entry = () => {
    if (kind.value === 'choice') return [name.value, {choice: parseChoices(text.value)}];
    if (kind.value !== 'json')
      return [
        name.value,
        {[kind.value]: {min: numberIn(min), max: numberIn(max), ...(step.isConnected && {step: numberIn(step)})}},
      ];
    try {
      return [name.value, JSON.parse(text.value)];
    } catch (error) {
      throw new Error(`${name.value}: ${error.message}`);
    }
  };
  return node;
}

function formScreen() {
  let model = null;
  const problem = h('p.error', {hidden: true, role: 'alert'});
  const fail = error => {
    put(problem, error.message).hidden = false;
  };
  const select = (name, options, onchange) => setOptions(h('select', {name, onchange}), options);
  const file = select('model', [], () => load().catch(fail));
  const name = h('input', {name: 'name', required: true});
  const objective = h('input', {name: 'objective', list: 'metrics', placeholder: 'val_loss, or else loss'});
  const direction = select('direction', [['', 'as its name implies'], 'minimize', 'maximize']);
  const search = select('search', [['tpe', 'TPE (Bayesian)'], 'random', 'grid']);
  const scheduler = select('scheduler', [
    ['asha', 'ASHA'],
    ['successive_halving', 'successive halving'],
    ['hyperband', 'Hyperband'],
    'none',
  ]);
  const mode = select('mode', ['sync', 'async']);
  const whole = (label, placeholder, min = 1) => numberInput(label, {min, step: 1, placeholder});
  const [workers, ps, parallel] = [
    whole('workers', 'automatic'),
    whole('ps', 'automatic', 0),
    whole('parallel_trials', 'as many as fit'),
  ];
  const [trials, steps] = [whole('max_trials', 'no limit'), whole('max_steps', 'no limit')];
  const [seconds, trialSeconds, epochs, target] = ['max_seconds', 'max_trial_seconds', 'epochs', 'target'].map(each =>
    numberInput(each, {placeholder: 'no limit'}),
  );
  const [ranges, paths, metrics] = [h('div', {}), h('datalist', {id: 'paths'}), h('datalist', {id: 'metrics'})];
  const submit = h('button.primary', {type: 'submit', disabled: true}, 'Start the study');

  async function load() {
    submit.disabled = true;
    const wanted = file.value;
    const reply = await api('model', wanted);
    if (wanted !== file.value) return;
    model = reply;
    const [tune, training, topology] = [model.tune ?? {}, model.training ?? {}, model.topology ?? {}];
    const time = new Date().toISOString().slice(5, 19).replace(/[-:]/g, '').replace('T', '-');
    const settings = [
      [
        name,
        `${
          model.name
            .replace(/[^\w.-]+/g, '_')
            .replace(/^[_.-]+/, '')
            .slice(0, 60) || 'study'
        }-${time}`,
      ],
      [objective, tune.objective],
      [direction, tune.direction],
      [search, Object.keys(tune.search ?? {tpe: {}})[0]],
      [
        scheduler,
        Object.keys(tune.scheduler ?? {})[0] ?? (training.epochs > 1 || training.max_steps ? 'asha' : 'none'),
      ],
      [mode, training.mode ?? 'sync'],
      [workers, topology.workers],
      [ps, topology.ps],
      [parallel, tune.parallel_trials],
      [trials, tune.max_trials ?? (model.tune ? '' : 20)],
      [seconds, tune.max_seconds],
      [trialSeconds, tune.max_trial_seconds],
      [epochs, training.epochs],
      [steps, training.max_steps],
      [target, tune.target],
    ];
    for (const [input, value] of settings) input.value = value ?? '';
    mode.disabled = model.is_command;
    put(
      paths,
      Object.entries(model.values).map(([path, value]) => h('option', {value: path}, cut(show(value), 40))),
    );
    put(
      metrics,
      model.metrics.map(metric => h('option', {value: metric})),
    );
    const first = Object.keys(model.values).find(path => model.is_command || path === 'optimizer.learning_rate');
    const space = tune.space
      ? Object.entries(tune.space)
      : first
        ? [[first, domainAround(first, model.values[first])]]
        : [[]];
    put(
      ranges,
      space.map(([path, domain]) => rangeRow(model.values, path, domain)),
    );
    submit.disabled = false;
    problem.hidden = true;
  }

  function filled() {
    const entries = [...ranges.children].map(row => row.entry());
    const twice = entries.find(([path], index) => entries.findIndex(([other]) => other === path) < index);
    if (twice) throw new Error(`${twice[0]} has two ranges`);
    // The model's own settings of a search or a scheduler stay, but a first rung only while the budget is in its unit.
    const sameUnit = (numberIn(epochs) == null) === (model.training?.epochs == null);
    const kindOf = (section, chosen) => ({
      [chosen.value]: ((section === 'search' || sameUnit) && model.tune?.[section]?.[chosen.value]) || {},
    });
    const numbers = (...inputs) => Object.fromEntries(inputs.map(input => [input.name, numberIn(input)]));
    return {
      model: file.value,
      name: name.value,
      tune: {
        objective: objective.value || null,
        direction: direction.value || null,
        space: Object.fromEntries(entries),
        search: kindOf('search', search),
        scheduler: kindOf('scheduler', scheduler),
        ...numbers(trials, seconds, trialSeconds, target, parallel),
      },
      training: {...(!model.is_command && {mode: mode.value}), ...numbers(epochs, steps)},
      topology: numbers(workers, ps),
    };
  }

  async function start(event) {
    event.preventDefault();
    submit.disabled = true;
    try {
      location.hash = jobLink((await api('start', '', filled())).job);
    } catch (error) {
      fail(error);
    }
    submit.disabled = false;
  }

  api('models')
    .then(files => {
      if (files.length === 0)
        throw new Error('This folder holds no job file to start from. Put one there, and load this page again.');
      setOptions(file, files);
      return load();
    })
    .catch(fail);
  objective.addEventListener('input', () => {
    direction.value = '';
  });
  document.title = 'New study · Halyard';
  const group = (title, ...fields) => card(title, [], h('div.fields', {}, fields));
  return h(
    'div',
    {},
    topBar(h('h1', {}, 'New study')),
    h(
      'main.narrow',
      {},
      h(
        'form',
        {onsubmit: start},
        paths,
        metrics,
        group(
          'Model',
          field('Job file', file, 'Its data, model and optimizer'),
          field('Name', name, 'The study’s folder'),
        ),
        group(
          'Search',
          field('Search type', search),
          field('Early stopping of trials', scheduler),
          field('Objective', objective),
          field('Direction', direction),
        ),
        card(
          'Ranges',
          h('button', {type: 'button', onclick: () => ranges.append(rangeRow(model?.values))}, 'Add a parameter'),
          ranges,
        ),
        group(
          'Cluster',
          field('Workers for each trial', workers),
          field('Parameter servers', ps),
          field('Trials at a time', parallel),
          field('Mode', mode),
        ),
        group(
          'Limits',
          field('Trials', trials),
          field('Seconds in all', seconds),
          field('Target value', target),
          field('Epochs for each trial', epochs),
          field('Steps for each trial', steps),
          field('Seconds for each trial', trialSeconds),
        ),
        problem,
        h('div.actions', {}, h('a.button', {href: '#'}, 'Cancel'), submit),
      ),
    ),
  );
}
