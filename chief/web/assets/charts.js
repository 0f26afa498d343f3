// Colours, and the charts' shared look.

const cssColour = name => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim();
const SERIES = ['#2f6fed', '#f08c1a', '#18a374', '#d6479a', '#8659e0', '#12a5c4', '#b5952b', '#e0533d'];

/** From 0 for the best to 1 for the worst. */
function standingColour(standing, opacity = 1) {
  const stops = [
    [47, 80, 225],
    [20, 160, 190],
    [110, 195, 130],
    [235, 200, 90],
  ];
  const place = Math.min(Math.max(standing, 0), 0.9999) * (stops.length - 1);
  const [from, to] = stops.slice(Math.floor(place));
  return `rgba(${from.map((part, i) => Math.round(part + (to[i] - part) * (place % 1)))},${opacity})`;
}

Chart.defaults.animation = false;
Chart.defaults.maintainAspectRatio = false;
Chart.defaults.color = cssColour('muted');
Chart.defaults.borderColor = cssColour('grid');
Chart.defaults.font.family = getComputedStyle(document.body).fontFamily;

/** The library would label a logarithmic axis so closely that its labels collide. */
function roundTicks(scale) {
  const leading = tick => Number(tick.value.toExponential(3).split('e')[0]);
  for (const digits of [[1], [1, 2, 5]]) {
    const ticks = scale.ticks.filter(tick => digits.includes(leading(tick)));
    if (ticks.length < 3) continue;
    scale.ticks = ticks;
    return;
  }
}

function axis(title, {log = false, ...more} = {}) {
  return {
    type: log ? 'logarithmic' : 'linear',
    title: {display: Boolean(title), text: cut(title, 48)},
    ticks: {callback: show, maxTicksLimit: 8, maxRotation: 0},
    ...(log && {afterBuildTicks: roundTicks}),
    ...more,
  };
}

function choiceAxis(title, labels) {
  return axis(title, {
    min: -0.5,
    max: labels.length - 0.5,
    afterBuildTicks: scale => {
      scale.ticks = thin(
        labels.map((label, value) => ({value})),
        10,
      );
    },
    ticks: {callback: index => cut(labels[index] ?? '', 14), maxRotation: 0},
  });
}

/** Whether a few values would flatten all others on a linear scale. */
function wantsLog(values) {
  const [low, high] = extent(values);
  return low > 0 && high / low > 100;
}

const line = (label, data, colour, more) => ({
  label,
  data,
  showLine: true,
  borderColor: colour,
  backgroundColor: colour,
  borderWidth: 2,
  pointRadius: 0,
  ...more,
});

function dots(label, data, colour, crowd = data.length) {
  const radius = crowd > 2000 ? 1.5 : crowd > 300 ? 2.5 : 4;
  return {label, data, backgroundColor: colour, borderWidth: 0, pointRadius: radius, pointHoverRadius: 6};
}

/** A chart that can be drawn again with new data. A point may have a `tip`, and a `trial` for `onTrial`. */
function plot(description, size = 'tall') {
  const canvas = h('canvas', {role: 'img', 'aria-label': description});
  let chart = null;
  const node = h(`div.plot.${size}`, {}, canvas);
  return {
    node,
    draw(datasets, x, y, {legend = false, onTrial = null} = {}) {
      node.classList.toggle(
        'empty',
        datasets.every(set => set.data.length === 0),
      );
      const pointAt = ([hit]) => hit && chart.data.datasets[hit.datasetIndex].data[hit.index];
      const options = {
        scales: {x, y},
        interaction: {mode: 'nearest', intersect: false},
        onClick: (event, hits) => pointAt(hits)?.trial && onTrial?.(pointAt(hits).trial),
        plugins: {
          legend: {
            display: legend,
            align: 'end',
            labels: {usePointStyle: true, boxWidth: 7, boxHeight: 7, filter: item => item.text},
          },
          tooltip: {
            filter: (item, index) => index === 0,
            callbacks: {label: ({raw, dataset}) => raw.tip ?? `${dataset.label}: ${show(raw.y)} at ${show(raw.x)}`},
          },
        },
      };
      if (!chart) {
        chart = new Chart(canvas, {type: 'scatter', data: {datasets}, options});
        return;
      }
      // What the user has hidden through the legend stays hidden.
      const hidden = chart.data.datasets.filter((set, index) => !chart.isDatasetVisible(index)).map(set => set.label);
      chart.data.datasets = datasets.map(set => ({...set, hidden: hidden.includes(set.label)}));
      chart.options = options;
      chart.update();
    },
  };
}

/** The library holds on to a chart until it is told not to. */
function dropCharts(node) {
  for (const canvas of node.querySelectorAll('canvas')) Chart.getChart(canvas)?.destroy();
}

/** A curve's points are [step, epoch, seconds, value]. */
const CLOCKS = ['step', 'epoch', 'seconds'];
const along = (points, clock) => points.map(point => ({x: point[CLOCKS.indexOf(clock)], y: point[3]}));

/** Parts are [name, amount, colour]. */
function stackedBar(parts, whole = sum(parts.map(part => part[1]))) {
  return h(
    'div.stack',
    {},
    parts.map(([name, amount, colour]) =>
      h('div', {
        title: `${name}: ${Math.round((100 * amount) / whole)}%`,
        style: {width: `${(100 * amount) / whole}%`, background: colour},
      }),
    ),
  );
}

const swatch = (colour, text) => h('span.key', {}, h('i', {style: {background: colour}}), text);
