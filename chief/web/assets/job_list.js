// `halyard serve`: the list of jobs.

const jobLink = job => `#job/${encodeURIComponent(job)}`;

function jobRow(entry) {
  const objective = entry.study?.objective ?? entry.objective;
  const metrics = Object.entries(entry.runs?.[0]?.metrics ?? entry.metrics ?? {});
  const headline = objective
    ? [[objective, entry.study?.best ?? entry.best?.objective]]
    : [...metrics.filter(([name]) => name.startsWith('val_')), ...metrics].slice(0, Math.min(2, metrics.length));
  const [trials, steps] = [entry.study?.trials ?? entry.trial_count, entry.runs?.[0]?.step ?? entry.steps];
  return [
    h('a', {href: jobLink(entry.job)}, cut(entry.job, 60)),
    cut(entry.name, 40),
    entry.is_study ? 'study' : 'run',
    [badge(entry.status), entry.error && h('div.note.wraps', {}, cut(entry.error, 200))],
    trials != null ? count(trials, 'trial') : steps ? count(steps, 'step') : '–',
    headline.map(([name, value]) => `${cut(name, 30)} ${show(value)}`).join('  ·  '),
    showTime(entry.seconds),
    new Date(1000 * entry.changed).toLocaleString(),
  ];
}

function listScreen() {
  const [list, place, problem] = [h('div', {id: 'jobs'}), h('p.note.subtitle', {}), h('p.error', {hidden: true})];
  let reply = null;
  let drawn = '';
  const search = h('input', {type: 'search', placeholder: 'Filter', 'aria-label': 'filter', oninput: draw});
  const node = h(
    'div',
    {},
    topBar(h('h1', {}, 'Jobs'), h('nav', {}), h('a.button.primary', {href: '#new'}, 'New study')),
    h('main', {}, place, problem, card('Latest first', search, list)),
  );

  function draw() {
    if (!reply || drawn === (drawn = JSON.stringify([reply, search.value]))) return;
    const jobs = reply.jobs.filter(({job, name, status}) =>
      `${job}\n${name}\n${status}`.toLowerCase().includes(search.value.toLowerCase()),
    );
    put(
      place,
      `${count(reply.count, 'job')} in ${reply.folder}`,
      reply.jobs.length < reply.count && `; the latest ${reply.jobs.length} are listed`,
    );
    put(
      list,
      jobs.length === 0
        ? note('There are no such jobs here yet.')
        : table(['folder', 'name', 'kind', 'status', 'progress', 'result', 'time', 'changed'], jobs.map(jobRow)),
    );
  }

  document.title = 'Jobs · Halyard';
  repeat(node, async () => {
    try {
      reply = await api('jobs');
      problem.hidden = true;
      draw();
    } catch (error) {
      put(problem, error instanceof TypeError ? 'The server does not answer.' : error.message).hidden = false;
    }
    return 3;
  });
  return node;
}
