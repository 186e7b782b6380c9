// Draws a schedule. Time runs to the right, and a block's height is its share of its row's CPUs.
import {h} from './dom.js';
import {clock, day, length, moment, plural} from './format.js';
import {box, hover, link, pageRows, pictureWidth} from './ui.js';

// In the order they are painted. Closures lie behind what runs in spite of them.
export const kinds = {
  BLOCK_KIND_CLOSED: {css: 'closed', title: 'closed hours', stack: 'behind'},
  BLOCK_KIND_RESERVATION: {css: 'reservation', title: 'reservation', stack: 'behind'},
  BLOCK_KIND_MAINTENANCE: {css: 'maintenance', title: 'maintenance', stack: 'behind'},
  BLOCK_KIND_OUT_OF_SERVICE: {css: 'out', title: 'out of service', stack: 'top'},
  BLOCK_KIND_GAP: {css: 'gap', title: 'free now', stack: 'top'},
  BLOCK_KIND_BOOKED: {css: 'booked', title: 'reserved start', stack: 'top'},
  BLOCK_KIND_RUNNING: {css: 'running', title: 'running', stack: 'bottom'},
};

const axisHeight = 24, domainHeight = 22, letterWidth = 7;

export const stepLink = ({step: {job, step = 0}}) => link(`jobs/${job}`, {step, from: step - step % pageRows});

export function describe(item) {
  const name = item.name ? ` (${item.name})` : '';
  return item.step ? `job ${item.step.job}${item.step.step ? `.${item.step.step}` : ''}${name}` : kinds[item.kind].title + name;
}

/** stack lays blocks on one another from an edge. A block is cut wherever what lies under it changes. */
function stack(blocks) {
  const times = [...new Set(blocks.flatMap(block => [block.from_s ?? 0, block.until_s]))].sort((a, b) => a - b);
  const pieces = [], last = new Map();
  times.slice(0, -1).forEach((from, i) => {
    let offset = 0;
    for (const block of blocks) {
      if ((block.from_s ?? 0) > from || block.until_s <= from) continue;
      if (last.get(block)?.offset !== offset) last.set(block, pieces[pieces.push({block, offset, from}) - 1]);
      last.get(block).until = times[i + 1];
      offset += block.cpus;
    }
  });
  return pieces;
}

function place(row, xOf, rowHeight) {
  const painted = Object.keys(kinds), scale = rowHeight / row.cpus;
  const inOrder = (row.blocks ?? []).toSorted((a, b) => painted.indexOf(a.kind) - painted.indexOf(b.kind) || b.until_s - a.until_s);
  return [...Map.groupBy(inOrder, block => kinds[block.kind].stack)].flatMap(([edge, blocks]) => stack(blocks).map(({block, offset, from, until}) => {
    const near = Math.min(offset * scale, rowHeight), height = Math.min(block.cpus * scale, rowHeight - near);
    return {block, x: xOf(from), width: Math.max(xOf(until) - xOf(from), 1), height, y: row.y + (edge === 'bottom' ? rowHeight - near - height : near)};
  }));
}

function ticks(now, spanS, width) {
  const hours = [1 / 4, 1 / 2, 1, 2, 3, 6, 12, 24, 48].find(hours => 3600 * hours / spanS * width > 76) ?? 168, list = [];
  for (let minutes = 0; ; minutes += 60 * hours) {
    const at = new Date(now).setHours(0, minutes, 0, 0), s = (at - now) / 1000;
    if (s > spanS * (1 - 30 / width)) return list;
    if (s > spanS * 56 / width) list.push({s, text: minutes % 1440 ? clock(at) : day(at)});
  }
}

const nameOf = row => row.nodes > 1 ? `${row.first_name} – ${row.last_name}` : row.first_name;

function label({block, x, y, width, height}, item) {
  const gap = block.kind === 'BLOCK_KIND_GAP', room = Math.floor((width - 8) / letterWidth);
  if (height < 13 || room < 4 || !item && !gap) return null;
  const text = gap ? `${plural(block.cpus, 'CPU')} free${item ? ` for ${length((item.end_ms - Date.now()) / 1000)}` : ''}`
    : item.step ? `${item.step.job} ${item.name ?? ''}` : describe(item).length > room ? kinds[item.kind].title : describe(item);
  return h('text', {x: x + 5, y: y + height / 2, class: block.kind === 'BLOCK_KIND_RUNNING' && 'inverse'}, text.length > room ? `${text.slice(0, room - 1)}…` : text);
}

function tip(row, block, item, now) {
  const from = +item?.start_ms || now + 1000 * (block.from_s ?? 0), until = item ? +item.end_ms : block.kind !== 'BLOCK_KIND_GAP' && now + 1000 * block.until_s;
  const {title} = kinds[block.kind];
  return [
    h('strong', item ? describe(item) : title), item?.step && `${item.user}, ${title}`, `${plural(block.cpus, 'CPU')} on ${nameOf(row)}`,
    block.kind !== 'BLOCK_KIND_OUT_OF_SERVICE' && (until ? `${moment(from)} to ${moment(until)}` : `from ${moment(from)}`),
  ];
}

/** picture marks a length of time from now, and calls zoom with a row of several nodes that is chosen. */
export function picture({now_ms, span_s, rows = [], items}, markS, zoom) {
  const now = +now_ms, width = pictureWidth();
  const left = Math.min(Math.max(...rows.map(row => nameOf(row).length), 6) * letterWidth + 12, width / 3);
  const xOf = s => left + s / span_s * (width - left), rowHeight = Math.min(Math.max(Math.floor(480 / rows.length), 14), 72), pitch = rowHeight + (rowHeight > 20 ? 3 : 1);
  const headings = [];
  let height = axisHeight;
  rows.forEach((row, i) => {
    if (row.domain !== rows[i - 1]?.domain && rows[0].domain !== rows.at(-1).domain) {
      headings.push(h('text.heading', {x: 0, y: height + domainHeight / 2}, row.domain));
      height += domainHeight;
    }
    row.y = height;
    row.pieces = place(row, xOf, rowHeight);
    height += pitch;
  });
  const pieces = rows.flatMap(row => row.pieces);
  // Outlines tell jobs apart, and would hide thin ones.
  const layers = Map.groupBy(pieces, ({block, height}) => `${kinds[block.kind].css}${block.mine ? ' mine' : ''}${height >= 4 && block.item != null ? ' outlined' : ''}`);
  const painted = Object.values(kinds).map(kind => kind.css), depth = ([css]) => painted.indexOf(css.split(' ')[0]);
  const find = (x, y) => {
    const row = rows.find(row => y >= row.y && y < row.y + pitch);
    const piece = row?.pieces.findLast(piece => x >= piece.x && x < piece.x + piece.width && y >= piece.y && y < piece.y + piece.height);
    const item = items?.[piece?.block.item];
    const go = item?.step ? () => { location.hash = stepLink(item); } : row?.nodes > 1 && (() => zoom(row));
    return piece && {lines: tip(row, piece.block, item, now), go: go || null};
  };
  const rowLabel = row => h('text.row', {
    key: row.first_name, x: 0, y: row.y + rowHeight / 2,
    ...row.nodes > 1 && {role: 'button', tabindex: 0, onclick: () => zoom(row), onkeydown: event => { if (event.key === 'Enter') zoom(row); }},
  }, nameOf(row));
  const marked = markS > 0 && markS < span_s;
  return h('svg.schedule', {width, height: height + 18, role: 'group', 'aria-label': 'Nodes against time. The tables below list the gaps and reservations.', ...hover(find)},
    h('path.lane', {d: rows.map(row => box(left, row.y, width - left, rowHeight)).join('')}),
    h('g', [...layers].sort((a, b) => depth(a) - depth(b)).map(([css, list]) => h('path', {class: css, d: list.map(p => box(p.x, p.y, p.width, p.height)).join('')}))),
    h('g.axis', h('text.now', {x: left, y: 10}, 'now'), ticks(now, span_s, width - left).map(({s, text}) =>
      [h('line', {x1: xOf(s), x2: xOf(s), y1: axisHeight - 5, y2: height}), h('text', {x: xOf(s), y: 10}, text)])),
    h('g.labels', pieces.map(piece => label(piece, items?.[piece.block.item]))),
    h('g', headings, rows.map(rowLabel)),
    marked && h('g.mark', h('line', {x1: xOf(markS), x2: xOf(markS), y1: axisHeight - 5, y2: height + 16}),
      h('text', {x: xOf(markS) + (markS > span_s / 2 ? -6 : 6), y: height + 9, 'text-anchor': markS > span_s / 2 ? 'end' : 'start'}, `a job of ${length(markS)} would end here`)));
}
