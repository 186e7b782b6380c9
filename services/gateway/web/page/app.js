import {call, post, SignedOut, signIn, signOut} from './api.js';
import {h, patch} from './dom.js';
import {empty, link, toast} from './ui.js';
import {View} from './view.js';
import job from './job.js';
import jobs from './jobs.js';
import machines from './machines.js';
import schedule from './schedule.js';
import shares from './shares.js';
import submit from './submit.js';

// Each takes a View, starts its feeds and returns the function that describes it.
const tabs = {jobs, machines, schedule, shares, submit};
const titles = {jobs: 'Jobs', machines: 'Machines', schedule: 'Schedule', shares: 'Shares and usage', submit: 'Submit'};

const main = document.getElementById('main');
let session, view;

function drawHeader(tab) {
  patch(document.getElementById('header'), [
    h('a.brand', {href: link('jobs')}, h('img', {src: 'icon.svg', alt: ''}), 'Ballast', session && h('span', session.cluster)),
    session && h('nav', {'aria-label': 'Views'}, Object.entries(titles).map(([name, title]) =>
      h('a', {href: link(name), 'aria-current': name === tab && 'page'}, title))),
    session && h('div.who', session.caller, session.caller_is_admin && h('span.tag', 'admin'),
      h('button.quiet', {onclick: () => signOut().then(() => new SignedOut('You have signed out.'), error => error).then(leave)}, 'Sign out')),
  ]);
}

function leave(error) {
  view?.close();
  session = view = null;
  drawHeader();
  patch(main, empty(error.message, 'For a link that signs you in, run ', h('code', 'ballast web'), ' on the cluster.'));
}

async function enter() {
  const [, secret] = location.hash.match(/^#sign-in=(.*)/) ?? [];
  let refusal;
  if (secret) {
    history.replaceState(null, '', link('jobs'));
    refusal = await signIn(secret).catch(error => error);
  }
  try {
    session = Object.assign(...await Promise.all([post('session'), call('cluster')]));
  } catch (error) {
    return leave(refusal ?? error);
  }
  if (refusal) toast(`${refusal.message} You are still signed in as ${session.caller}`, true);
}

async function route() {
  view?.close();
  if (!session || location.hash.startsWith('#sign-in=')) await enter();
  if (!session) return;
  const [, name, id, query] = location.hash.match(/^#\/(\w+)(?:\/(\d+))?\??(.*)/) ?? [];
  const tab = Object.hasOwn(tabs, name) ? name : 'jobs', moved = Boolean(view);
  view?.close();
  view = new View(session, id ? `jobs/${id}` : tab, Object.fromEntries(new URLSearchParams(query)), leave);
  view.render = id ? job(view, id) : tabs[tab](view);
  document.title = `${id ? `Job ${id}` : titles[tab]} · ${session.cluster} · Ballast`;
  drawHeader(tab);
  view.draw();
  if (moved) {
    main.focus({preventScroll: true});
    scrollTo(0, 0);
  }
}

// "/" goes to the search box, and the arrow keys from a row's control to the same one in the next row.
function onKey(event) {
  const {key, target} = event;
  if (event.ctrlKey || event.metaKey || event.altKey || target.matches('textarea, input:not([type=checkbox])')) return;
  const row = target.closest('tbody tr');
  const neighbour = {ArrowDown: row?.nextElementSibling, ArrowUp: row?.previousElementSibling}[key];
  const next = key === '/' ? main.querySelector('[type=search]') : neighbour?.cells[target.closest('td').cellIndex].querySelector('a, input, button');
  if (next) {
    event.preventDefault();
    next.focus();
  }
}

addEventListener('hashchange', route);
addEventListener('keydown', onKey);
addEventListener('resize', () => view?.draw());
// Another tab has signed in or out, perhaps as someone else.
addEventListener('storage', () => { session = null; route(); });
document.addEventListener('visibilitychange', () => view?.resume());
route();
