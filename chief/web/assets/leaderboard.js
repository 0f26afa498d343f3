// A study's trials, to sort, filter and page through.

function leaderboardPanel() {
  const PAGE = 15;
  let study;
  let passes = () => true;
  let order = {column: 0, sign: 1};
  let page = 0;
  const search = h('input', {type: 'search', placeholder: 'Filter', 'aria-label': 'filter', oninput: () => turnTo(0)});
  const rows = h('div', {id: 'leaderboard'});
  const position = h('span', {});
  const [back, on] = [
    [-1, 'Previous'],
    [1, 'Next'],
  ].map(([step, label]) => h('button', {onclick: () => turnTo(page + step)}, label));

  function turnTo(wanted) {
    const columns = [
      {name: 'rank', valueOf: trial => trial.rank},
      {name: 'trial', valueOf: trial => trial.id, cell: id => h('button.link', {}, String(id))},
      {name: 'status', valueOf: trial => trial.status, cell: badge},
      {...study.outcome, cell: value => h('b', {}, showAligned(value))},
      study.trials.some(trial => 'mean_on_new_seeds' in trial) && {
        name: 'on new seeds',
        valueOf: trial => trial.mean_on_new_seeds,
      },
      {name: `${study.unit}s`, valueOf: reachedBy},
      {name: 'time', valueOf: trial => trial.seconds, cell: seconds => showTime(seconds || null)},
      ...study.parameters,
    ].filter(Boolean);
    const text = search.value.toLowerCase();
    const matches = trial =>
      !text || [String(trial.id), trial.status, ...trial.parameters.map(show)].join('\n').toLowerCase().includes(text);
    const {valueOf} = columns[order.column];
    const compare = (a, b) =>
      (a == null) - (b == null) ||
      order.sign * (typeof a === 'number' && typeof b === 'number' ? a - b : show(a).localeCompare(show(b)));
    const trials = study.trials
      .filter(trial => passes(trial) && matches(trial))
      .sort((a, b) => compare(valueOf(a), valueOf(b)));
    page = Math.max(0, Math.min(wanted, Math.ceil(trials.length / PAGE) - 1));
    const shown = trials.slice(page * PAGE, (page + 1) * PAGE);
    const heading = ({name, path}, column) =>
      h(
        'th',
        {'aria-sort': column === order.column && (order.sign > 0 ? 'ascending' : 'descending')},
        h(
          'button.plain',
          {
            title: path ?? name,
            onclick() {
              order = {column, sign: column === order.column ? -order.sign : 1};
              turnTo(0);
            },
          },
          cut(name, 30),
        ),
      );
    put(
      rows,
      table(
        columns.map(heading),
        shown.map(trial =>
          h(
            'tr.opens',
            {title: trial.error, onclick: () => openTrial(study, trial)},
            columns.map(({valueOf, cell}) => h('td', {}, cell ? cell(valueOf(trial)) : cut(show(valueOf(trial)), 40))),
          ),
        ),
      ),
    );
    const total = sum(Object.values(study.counts));
    put(
      position,
      trials.length === 0
        ? 'No trials'
        : `${show(page * PAGE + 1)}–${show(page * PAGE + shown.length)} of ${show(trials.length)}`,
      study.trials.length < total && ` (the best and a sample of ${show(total)}; halyard study export has all)`,
    );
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
