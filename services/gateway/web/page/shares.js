import {callAll} from './api.js';
import {h} from './dom.js';
import {count, day, percent, sum, word} from './format.js';
import {badge, box, card, choices, hover, legend, meter, pictureWidth, table} from './ui.js';

const hourMs = 3600e3, everyMs = 30000;
// A longer table shows only this many rows, and the user's own, until more are asked for.
const shortTable = 25;
const namedSeries = 6;

const hours = ms => ms > 0 && ms < 10 * hourMs ? String(+(ms / hourMs).toPrecision(2)) : count((ms ?? 0) / hourMs);
const dayNumber = date => date.getFullYear() * 10000 + (date.getMonth() + 1) * 100 + date.getDate();

function lastDays(length) {
  const today = new Date();
  return Array.from({length}, (_, i) => new Date(today.getFullYear(), today.getMonth(), today.getDate() - length + 1 + i));
}

export default function shares(view) {
  const {query, session} = view;
  const usage = view.feed(async () => {
    const days = lastDays(Math.min(+query.days || 30, 366)), key = query.by === 'account' ? 'account' : 'user';
    const byKey = `USAGE_KEY_${key.toUpperCase()}`;
    const report = request => callAll('usage', {first_day: dayNumber(days[0]), users: query.mine ? [session.caller] : [], ...request}, 'rows');
    // Every user on every day would be megabytes, so only the heaviest are followed day by day.
    const [totals, daily] = await Promise.all([report({by: [byKey]}), report({by: ['USAGE_KEY_DAY']})]);
    const heaviest = totals.rows.filter(row => row.cpu_ms).sort((a, b) => b.cpu_ms - a.cpu_ms).map(row => row[key] ?? '');
    const named = heaviest.slice(0, namedSeries);
    const {rows = []} = named.length ? await report({by: ['USAGE_KEY_DAY', byKey], [`${key}s`]: named}) : {};
    const series = named.map((name, i) => ({css: `series${i}`, title: name || 'no account', rows: rows.filter(row => (row[key] ?? '') === name)}));
    if (heaviest.length > named.length) {
      series.push({css: 'others', title: 'others', rows: [...daily.rows, ...series.flatMap(one => one.rows).map(row => ({when: row.when, cpu_ms: -(row.cpu_ms ?? 0)}))]});
    }
    return {days, series, capacity: daily.capacity};
  }, everyMs);
  const tree = view.feed(() => callAll('shares', {}, 'rows'), everyMs, () => null);
  const accounts = view.feed(() => callAll('accounts', {}, 'accounts'), everyMs, () => null);
  const opened = new Map(), lengths = new Map();

  const growing = (name, columns, rows, rowProps) => {
    const most = lengths.get(name) ?? shortTable, shown = rows.filter((row, i) => i < most || row.mine);
    return [table(columns, shown, rowProps), rows.length > shown.length && h('div.pager', `${count(shown.length)} of ${count(rows.length)}`,
      h('button', {onclick: () => { lengths.set(name, 4 * most); view.draw(); }}, 'Show more'))];
  };

  function fairTree({rows}) {
    if (rows.length < 2) return h('p.faint', 'Users appear here once they have an account or a job.');
    markOwn(rows, session.caller);
    const isOpen = row => opened.get(row.account) ?? (rows.length <= shortTable || Boolean(row.mine));
    let hiddenBelow = Infinity;
    const visible = rows.slice(1).filter(row => {
      if (row.depth > hiddenBelow) return false;
      hiddenBelow = row.user || isOpen(row) ? Infinity : row.depth;
      return true;
    });
    const name = row => h('span.branch', {style: `padding-left:${(row.depth - 1) * 18}px`}, row.user ? h('span.leaf', row.user)
      : h('button.quiet', {'aria-expanded': String(isOpen(row)), onclick: () => { opened.set(row.account, !isOpen(row)); view.draw(); }}, row.account));
    return growing('tree', [
      {title: 'Account or user', class: 'rest', cell: name},
      {title: 'Shares', class: 'number', cell: row => row.shares < 0 ? 'parent' : count(row.shares)},
      {title: 'Due', class: 'number', cell: row => row.shares < 0 ? '' : percent(row.normalized_shares)},
      {title: 'Used', cell: row => meter(row.effective_usage, percent(row.effective_usage), row.effective_usage > row.normalized_shares + 0.005)},
      {title: 'Fairshare', class: 'number', cell: row => row.user && (row.factor ?? 0).toFixed(2)},
    ], visible, row => ({key: `${row.account}/${row.user}`, class: row.user === session.caller && 'chosen'}));
  }

  function balances({accounts, period}) {
    const rows = accounts.map(account => ({
      ...account, ...account.balances?.find(balance => balance.period === period), mine: Boolean(account.members?.some(member => member.user === session.caller)),
    })).filter(row => row.entries > 0).sort((a, b) => b.mine - a.mine);
    if (!rows.length) return h('p.faint', 'No project has an allocation. An admin grants one with ', h('code', 'ballast account'), '.');
    const left = row => (row.granted_unit_ms ?? 0) - (row.used_unit_ms ?? 0);
    return [h('p.faint', `In hours, for the period from ${new Date(period / 100, period % 100 - 1).toLocaleDateString('en-GB', {month: 'long', year: 'numeric'})}.`),
      growing('balances', [
        {title: 'Project', class: 'rest', cell: row => [row.name, ' ', row.standing && badge(word(row.standing, 'STANDING_'))]},
        {title: 'Used', cell: row => meter((row.used_unit_ms ?? 0) / (row.granted_unit_ms ?? 0), hours(row.used_unit_ms), left(row) < 0)},
        {title: 'Allocation', class: 'number', cell: row => hours(row.granted_unit_ms)},
        {title: 'Left', class: 'number', cell: row => (left(row) < 0 ? '−' : '') + hours(Math.abs(left(row)))},
      ], rows, row => ({key: row.name, class: row.mine && 'chosen'}))];
  }

  return () => [
    h('h1.unseen', 'Shares and usage'),
    h('section.card', h('div.toolbar', h('h2', 'CPU hours a day'), h('span.push'),
      h('label.check', h('input', {type: 'checkbox', checked: Boolean(query.mine), onchange: event => view.set({mine: event.target.checked && '1'})}), 'Only mine'),
      choices('Split', [['', 'By user'], ['account', 'By account']], query.by ?? '', by => view.set({by})),
      choices('Time shown', [['7', 'Week'], ['', '30 days'], ['90', '90 days']], query.days ?? '', days => view.set({days}))),
    view.when(usage, chart)),
    h('div.columns.uneven',
      card('Fair tree', view.when(tree, data => [data.rows.length > 1 &&
        h('p.faint', 'Due and used are parts of the level above, and old usage fades. A higher fairshare goes first.'), fairTree(data)])),
      card('Project balances', view.when(accounts, balances))),
  ];
}

/** markOwn marks a user's rows and the accounts above them. */
function markOwn(rows, user) {
  const path = [];
  for (const row of rows) {
    path.splice(row.depth ?? 0, Infinity, row);
    if (row.user === user) for (const above of path) above.mine = true;
  }
}

function chart({days, series, capacity = []}) {
  // The site's day may be ahead of the browser's.
  const last = dayNumber(days.at(-1)), byDay = series.map(one => Map.groupBy(one.rows, row => Math.min(row.when, last)));
  const bars = days.map(date => byDay.map(rows => Math.max(sum(rows.get(dayNumber(date)), row => row.cpu_ms), 0)));
  if (!sum(bars.flat())) return h('p.faint', 'Nothing has run in this time.');
  const peak = Math.max(...bars.map(bar => sum(bar))) / hourMs, unit = 10 ** Math.floor(Math.log10(peak / 4));
  const step = unit * [1, 2, 5, 10].find(times => 4 * times * unit >= peak), lines = Math.ceil(peak / step);
  const width = pictureWidth(), height = 220, left = 64, floor = height - 22, pitch = (width - left) / days.length, scale = (floor - 10) / (lines * step * hourMs);
  const find = x => {
    const i = Math.floor((x - left) / pitch), offered = capacity.find(row => row.when === (days[i] && dayNumber(days[i])));
    return bars[i] && {lines: [h('strong', day(days[i])), ...series.map((one, s) => bars[i][s] > 0 && `${one.title}: ${hours(bars[i][s])}`),
      offered && `The cluster was ${percent(offered.used_cpu_ms / offered.capacity_cpu_ms)} used`]};
  };
  const labelEvery = Math.ceil(90 / pitch);
  return [
    h('svg', {width, height, role: 'img', 'aria-label': 'CPU hours for each day. The totals follow.', ...hover(find)},
      h('g.axis', Array.from({length: lines + 1}, (_, i) => {
        const y = floor - i * step * hourMs * scale;
        return [h('line', {x1: left, x2: width, y1: y, y2: y}), h('text.scale', {x: left - 8, y}, (i * step).toLocaleString('en', {maximumSignificantDigits: 3}))];
      }), days.map((date, i) => (days.length - i) % labelEvery === Math.min(labelEvery - 1, 2) && h('text', {x: left + (i + 0.5) * pitch, y: height - 8}, day(date)))),
      series.map((one, s) => h('path', {
        class: one.css, d: bars.map((bar, i) => box(left + (i + 0.1) * pitch, floor - sum(bar.slice(0, s + 1)) * scale, 0.8 * pitch, bar[s] * scale)).join(''),
      }))),
    legend(series.map((one, s) => [one.css, [one.title, h('span.faint', hours(sum(bars, bar => bar[s])))]])),
  ];
}
