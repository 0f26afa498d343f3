// The topology, and where a step's time goes. These are updated with the view and, while a chief runs, its status.

const CAUSE_COLOURS = {input: SERIES[2], compute: SERIES[0], network: SERIES[1], ps: SERIES[4], straggler: SERIES[7]};
const PHASE_COLOURS = {input: SERIES[2], compute: SERIES[0], push: SERIES[1], pull: '#f3c98b', update: SERIES[4]};

function rolesOf(view, status) {
  const name = ({role, index}) => (role === 'chief' ? role : `${role} ${index}`);
  return status?.roles ?? (Array.isArray(view?.roles) ? view.roles : []).map(role => ({...role, name: name(role)}));
}

function topologyDiagram(roles) {
  const [WIDTH, BOX_HEIGHT, ROW_GAP, MOST] = [620, 48, 96, 5];
  const rows = [['chief', 'evaluator'], ['worker'], ['ps']]
    .map(kinds => roles.filter(role => kinds.includes(role.name.split(' ')[0])))
    .filter(row => row.length > 0)
    .map(row => (row.length > MOST ? [...row.slice(0, MOST - 1), {name: `${row.length - MOST + 1} more`}] : row))
    .map((row, level) =>
      row.map((role, index) => ({
        role,
        width: Math.min(170, WIDTH / row.length - 12),
        x: WIDTH / 2 + (index - (row.length - 1) / 2) * Math.min(200, WIDTH / row.length),
        y: 2 + level * ROW_GAP,
      })),
    );
  const links = rows.slice(1).flatMap((row, above) =>
    (above === 0 ? rows[0].slice(0, 1) : rows[above]).flatMap(from =>
      row.map(to => {
        const [top, middle] = [from.y + BOX_HEIGHT, (from.y + BOX_HEIGHT + to.y) / 2];
        return svg('path', {
          class: above === 0 ? 'link leases' : 'link',
          d: `M${from.x},${top} C${from.x},${middle} ${to.x},${middle} ${to.x},${to.y}`,
        });
      }),
    ),
  );
  const boxes = rows
    .flat()
    .map(({role, width, x, y}) =>
      svg(
        'g',
        {class: 'role', 'data-kind': role.name.split(' ')[0], 'data-state': role.state},
        svg('title', {}, [role.host, role.pid && `pid ${role.pid}`, role.state].filter(Boolean).join(', ')),
        svg('rect', {x: x - width / 2, y, width, height: BOX_HEIGHT, rx: 8}),
        svg('text', {class: 'name', x, y: y + 21}, role.name),
        svg('text', {x, y: y + 37}, cut(String(role.host ?? role.state ?? ''), Math.floor(width / 7))),
      ),
    );
  return svg(
    'svg',
    {class: 'topology', viewBox: `0 0 ${WIDTH} ${Math.max(0, rows.length - 1) * ROW_GAP + BOX_HEIGHT + 4}`},
    links,
    boxes,
  );
}

function topologyText({job, result}) {
  const {ps = 0, workers = 1, threads_per_replica: threads} = job.topology ?? {};
  return (
    [
      `${job.tune ? 'Each trial' : 'The run'} has ${count(workers, 'worker')} and ${ps} ps`,
      job.tune?.parallel_trials && `${job.tune.parallel_trials} at a time`,
      !job.command && `in ${job.training.mode} mode`,
      result?.device && `on ${result.device}`,
      threads && `with ${count(threads, 'thread')} for each worker`,
    ]
      .filter(Boolean)
      .join(', ') + '.'
  );
}

function stepTimes({bottleneck, advice, step_seconds: causes, role_seconds: roles}) {
  const parts = Object.entries(causes).map(([cause, seconds]) => [cause, seconds, CAUSE_COLOURS[cause]]);
  const step = sum(Object.values(causes));
  // A worker that holds a shard updates it within its other phases.
  const phasesOf = seconds =>
    Object.entries(seconds)
      .filter(([phase]) => phase !== 'update' || !('compute' in seconds))
      .map(([phase, amount]) => [phase, amount, PHASE_COLOURS[phase]]);
  const longest = Math.max(...Object.values(roles).map(seconds => sum(phasesOf(seconds).map(part => part[1]))));
  return [
    h(
      'p.verdict',
      {},
      h('b', {}, `Bottleneck: ${bottleneck}. `),
      advice.replace(/^(?!worker)./, first => first.toUpperCase()),
      '.',
    ),
    h('h4', {}, `A step takes ${showTime(step)}`),
    stackedBar(parts),
    h(
      'div.keys',
      {},
      parts.map(([cause, seconds, colour]) => swatch(colour, `${cause} ${Math.round((100 * seconds) / step)}%`)),
    ),
    h('h4', {}, 'Each role’s time'),
    h(
      'div.role-times',
      {},
      Object.entries(roles)
        .sort(([a], [b]) => a.localeCompare(b, 'en', {numeric: true}))
        .slice(0, 256)
        .map(([name, seconds]) => [h('span', {}, name), stackedBar(phasesOf(seconds), longest)]),
    ),
    h(
      'div.keys',
      {},
      Object.entries(PHASE_COLOURS).map(([phase, colour]) => swatch(colour, phase)),
    ),
  ];
}

function clusterPanel() {
  const [diagram, times, list] = [h('div', {}), h('div', {}), h('div', {id: 'roles'})];
  return {
    node: [
      h('div.grid.halves', {}, card('Topology', [], diagram), card('Where a step’s time goes', [], times)),
      card('Roles', [], list),
    ],
    update(view, status) {
      const roles = rolesOf(view, status);
      diagram.parentNode.hidden = list.parentNode.hidden = roles.length === 0;
      put(diagram, topologyDiagram(roles), view && note(topologyText(view)));
      const figures = status ?? view?.result;
      put(
        times,
        figures?.step_seconds
          ? stepTimes(figures)
          : note(view?.job.command ? 'A command’s steps are its own, and are not timed.' : 'No steps have been timed.'),
      );
      put(
        list,
        table(
          ['role', 'host', 'pid', ...(status ? ['address', 'state', 'doing', 'waits for'] : [])],
          roles
            .slice(0, 256)
            .map(role => [
              role.name,
              show(role.host),
              String(role.pid ?? '–'),
              ...(status
                ? [
                    role.address,
                    badge(role.state),
                    role.doing,
                    h('td.wraps', {}, cut((role.waits_for ?? []).join(', '), 200)),
                  ]
                : []),
            ]),
        ),
        roles.length > 256 && note(`and ${show(roles.length - 256)} more`),
      );
    },
  };
}
