// Chooses the screen.

const BOOT = JSON.parse(document.getElementById('boot').textContent);
const root = document.body.appendChild(h('div', {}));

function route() {
  dropCharts(root);
  const [, job] = location.hash.match(/^#job\/(.*)/) ?? [];
  put(root, job ? liveScreen(decodeURIComponent(job)) : location.hash === '#new' ? formScreen() : listScreen());
}

if (BOOT.mode === 'report') {
  const screen = jobScreen('');
  put(root, screen.node);
  screen.show(BOOT.view, null);
} else if (BOOT.mode === 'live') {
  put(root, liveScreen(''));
} else {
  addEventListener('hashchange', route);
  route();
}
