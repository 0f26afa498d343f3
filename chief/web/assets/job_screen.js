// One job's screen: a report, or the live view of a running job.

function topBar(title, ...rest) {
  const brand = BOOT.mode === 'serve' ? h('a.brand', {href: '#'}, 'Halyard') : h('span.brand', {}, 'Halyard');
  return h('header', {}, h('div.bar', {}, brand, title, rest));
}

function tilesOf(view, status) {
  const result = view?.result ?? {};
  const runs = status?.runs ?? [];
  const rate = status ? sum(runs.map(run => run.examples_per_second)) : result.examples_per_second;
  const pace = rate > 0 && tile('examples a second', show(Math.round(rate)), result.device);
  if (view?.study) {
    const {counts, trials, best, seconds} = view.study;
    const planned = status?.study?.planned_trials;
    const winner = trials.find(trial => trial.id === best);
    return [
      tile(`best ${view.job.tune.objective}`, show(winner?.objective), winner && `trial ${winner.id}`),
      tile(
        'trials',
        show(sum(Object.values(counts))) + (planned ? ` of ${show(planned)}` : ''),
        Object.entries(counts)
          .map(([state, number]) => `${show(number)} ${state}`)
          .join(', '),
      ),
      tile(
        'time',
        showTime(status?.seconds ?? result.seconds ?? seconds),
        result.busy_fraction != null && `${Math.round(100 * result.busy_fraction)}% busy`,
      ),
      pace,
      Object.entries(result.metrics ?? {})
        .filter(([name]) => name.startsWith('test_'))
        .map(([name, value]) => tile(name, show(value), 'of the winner')),
    ];
  }
  const latest = Object.entries(view?.curves ?? {}).map(([name, points]) => [name, points.at(-1)]);
  const last = latest[0]?.[1] ?? [];
  const metrics =
    runs[0]?.metrics ?? result.metrics ?? Object.fromEntries(latest.map(([name, point]) => [name, point[3]]));
  const steps = runs[0]?.step ?? result.steps ?? last[0];
  const recoveries = runs[0]?.recoveries ?? result.recoveries;
  return [
    Object.entries(metrics)
      .slice(0, 8)
      .map(([name, value]) => tile(name, show(value))),
    !view?.job.command &&
      steps != null &&
      tile('steps', show(steps), count(runs[0]?.epochs ?? result.epochs ?? last[1], 'epoch')),
    tile('time', showTime(status?.seconds ?? result.seconds ?? last[2]), recoveries > 0 && `recoveries: ${recoveries}`),
    pace,
  ];
}

function confirmStop(job, what, consequence, order) {
  const problem = h('p.error', {hidden: true});
  openDialog(`Stop ${what}?`, [h('p', {}, consequence), problem], close =>
    h(
      'button.danger',
      {
        onclick: () =>
          api('stop', job, order).then(close, error => {
            put(problem, error.message).hidden = false;
          }),
      },
      `Stop ${what}`,
    ),
  );
}

function runningPanel(job) {
  // A row stays for as long as its trial runs, so that its button is not replaced under the pointer.
  const rows = new Map();
  const list = h('div', {});
  const node = card('Running now', [], list);
  const rowFor = trial =>
    h(
      'div.running',
      {'data-trial': trial},
      h('div.progress', {}),
      trial != null &&
        h(
          'button',
          {
            onclick: () =>
              confirmStop(job, `trial ${trial}`, 'It will not go on or win, and the study carries on without it.', {
                trial,
              }),
          },
          'Stop',
        ),
    );
  return {
    node,
    update(view, status) {
      const runs = new Map((status?.runs ?? []).map(run => [run.trial, run]));
      node.hidden = !status;
      for (const [trial, row] of rows) {
        if (!runs.has(trial) && rows.delete(trial)) row.remove();
      }
      for (const [trial, run] of runs) {
        if (!rows.has(trial)) list.append(rows.set(trial, rowFor(trial)).get(trial));
        put(
          rows.get(trial).firstChild,
          h('b', {}, trial == null ? 'training' : `trial ${trial}`),
          run.last_step ? meter(run.step / run.last_step) : h('span', {}),
          h('span', {}, run.step > 0 && `step ${show(run.step)}${run.last_step ? ` of ${show(run.last_step)}` : ''}`),
          h(
            'span.note',
            {},
            Object.entries(run.metrics)
              .slice(0, 4)
              .map(([name, value]) => `${name} ${show(value)}`)
              .join('  ·  '),
          ),
        );
      }
    },
  };
}

/** Its sections, each a title and its content, and the function that updates them. */
function resultSections(isStudy) {
  if (!isStudy) {
    const curves = curvesPanel();
    return [[['Learning curves', curves.node]], curves.update];
  }
  let shown;
  const hide = checkbox('hide outliers', () => update(shown));
  hide.input.checked = true;
  const board = leaderboardPanel();
  const panels = [
    historyPanel(hide.node),
    trialCurvesPanel(),
    rungsPanel(),
    parallelPanel(board.filter),
    importancePanel(),
    slicesPanel(),
    board,
  ];
  const [history, curves, rungs, parallel, importance, slices] = panels.map(panel => panel.node);

  function update(view) {
    const study = studyOf((shown = view), hide.input.checked);
    hide.node.hidden = study.outliers === 0;
    hide.node.lastChild.data = `hide ${count(study.outliers, 'outlier')}`;
    for (const panel of panels) panel.update(study);
  }

  return [
    [
      ['Progress', [history, h('div.grid.halves', {}, curves, rungs)]],
      ['Trials', board.node],
      ['Parameters', [parallel, h('div.grid.mirrored', {}, importance, slices)]],
    ],
    update,
  ];
}

/** `job` names it to the server. `show` takes a view, which is null before there is one, and the chief's status. */
function jobScreen(job) {
  const [title, state, links, subtitle] = [
    h('h1', {}),
    h('span', {id: 'state'}),
    h('nav', {}),
    h('p.note.subtitle', {}),
  ];
  const [problem, tiles, sections, settings] = [
    h('p.error', {hidden: true}),
    h('div.tiles', {}),
    h('div', {}),
    h('pre', {}),
  ];
  const [running, cluster] = [runningPanel(job), clusterPanel()];
  let kind = 'job';
  const stop = h('button.danger', {
    hidden: true,
    id: 'stop',
    onclick: () =>
      confirmStop(
        job,
        `the ${kind}`,
        'It saves a checkpoint and ends with what it has so far. The same command resumes it.',
        {},
      ),
  });
  let [layout, drawn, updateResults] = [null, null, null];

  function arrange(view) {
    const wanted = !view ? 'none' : view.study ? 'study' : 'run';
    if (wanted === layout) return;
    layout = wanted;
    let parts = [];
    if (view) [parts, updateResults] = resultSections(Boolean(view.study));
    parts.push(['Cluster', cluster.node]);
    if (view) parts.push(['Job', h('details.card', {}, h('summary', {}, 'job.json'), settings)]);
    const nodes = parts.map(([name, content]) => h('section', {}, h('h2', {}, name), content));
    dropCharts(sections);
    put(sections, nodes);
    put(
      links,
      parts.map(([name], index) =>
        h('button.plain', {onclick: () => nodes[index].scrollIntoView({behavior: 'smooth'})}, name),
      ),
    );
  }

  return {
    node: h(
      'div',
      {},
      topBar(title, state, links, stop),
      h('main', {}, subtitle, problem, tiles, running.node, sections),
    ),
    warn(text) {
      put(problem, text).hidden = !text;
    },
    show(view, status) {
      arrange(view);
      kind = view?.job.tune ? 'study' : 'job';
      document.title = `${view?.job.name ?? 'starting'} · Halyard`;
      put(title, view?.job.name ?? job);
      put(state, badge(status ? 'running' : (view?.result?.status ?? (view ? 'unfinished' : 'starting'))));
      put(stop, `Stop the ${kind}`).hidden = !status;
      put(subtitle, [view?.study?.plan, status?.folder || view?.folder].filter(Boolean).join('  ·  '));
      this.warn(!status && view?.result?.error);
      put(tiles, view && tilesOf(view, status));
      running.update(view, status);
      cluster.update(view, status);
      if (!view || view === drawn) return;
      drawn = view;
      updateResults(view);
      const text = JSON.stringify(view.job, null, 2);
      if (settings.textContent !== text) put(settings, text);
    },
  };
}

function liveScreen(job) {
  const screen = jobScreen(job);
  let view = null;
  let nextView = 0;
  repeat(screen.node, async () => {
    try {
      const status = await api('status', job);
      if (status.status === 'ended') {
        screen.show((view = status.view), null);
        // Under `halyard serve`, it may be about to start or be resumed.
        return BOOT.mode === 'live' ? null : view?.result ? 30 : 2;
      }
      const began = performance.now();
      const isDue = began >= nextView || !view;
      if (isDue) view = await api('job', job);
      screen.show(view, status);
      // A large study is drawn less often.
      if (isDue) nextView = performance.now() + Math.max(1500, 10 * (performance.now() - began));
    } catch (error) {
      screen.show(view, null);
      screen.warn(
        error instanceof TypeError ? 'The server does not answer. This is how the job last stood.' : error.message,
      );
    }
    return 1;
  });
  return screen.node;
}
