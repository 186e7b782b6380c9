// The parts that views share.
import {h, patch} from './dom.js';
import {count, percent, sentence} from './format.js';

export const pageRows = 100;

export const link = (path, query = {}) => {
  const text = new URLSearchParams(Object.entries(query).filter(([, value]) => value)).toString();
  return `#/${path}${text && '?'}${text}`;
};

export const badge = state => h('span.badge', {'data-state': state}, state);
export const empty = (title, ...advice) => h('div.empty', h('strong', title), h('p', ...advice));
export const problem = error => error && h('p.problem', {role: 'alert'}, sentence(error.message));
export const card = (title, ...content) => h('section.card', {key: title}, h('h2', title), content);
export const facts = pairs => h('dl', pairs.filter(pair => pair?.[1]).map(([name, value]) => [h('dt', name), h('dd', value)]));

export const meter = (part, text = percent(part), alarm = false) => h('span.meter',
  h('span.track', h('span.fill', {class: alarm && 'alarm', style: `width:${Math.min(part || 0, 1) * 100}%`})), h('span', text));

export const searchBox = (view, label) => h('input', {
  type: 'search', placeholder: label, 'aria-label': label, maxlength: 60, value: view.query.q ?? '',
  oninput: event => view.set({q: event.target.value, from: ''}, 120),
});

/** choices is a row of buttons, one of them pressed. Each option is [value, ...label]. */
export const choices = (label, options, chosen, choose) => h('div.choices', {role: 'group', 'aria-label': label},
  options.map(([value, ...text]) => h('button', {'aria-pressed': String(value === chosen), onclick: () => choose(value)}, text)));

/** table takes columns of {title, cell, class} and, for headings that are more than text, {heading, sort}. */
export const table = (columns, rows, rowProps = () => ({})) => h('div.scroll', h('table',
  h('thead', h('tr', columns.map(column => h('th', {scope: 'col', class: column.class, 'aria-sort': column.sort}, column.heading ?? column.title)))),
  h('tbody', rows.map(row => h('tr', rowProps(row), columns.map(column => h('td', {class: column.class}, column.cell(row))))))));

export function pager(view, shown, total) {
  const from = +view.query.from || 0;
  if (!from && shown >= total) return null;
  const go = (label, to, allowed) => h('button', {disabled: !allowed, onclick: () => view.set({from: to})}, label);
  return h('div.pager', h('span', `${count(Math.min(from + 1, total))}–${count(Math.min(from + shown, total))} of ${count(total)}`),
    go('Previous', Math.max(from - pageRows, 0), from > 0), go('Next', from + shown, from + shown < total));
}

let toastTimer;
export function toast(text, failed = false) {
  const box = document.getElementById('toast');
  patch(box, h('p', {class: failed && 'failed'}, sentence(text)));
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => patch(box, []), failed ? 12000 : 5000);
}

/** ask resolves to the field's value, or true without a field, or null if the user declines. */
export function ask({question, detail, verb, field}) {
  const dialog = document.getElementById('dialog');
  return new Promise(resolve => {
    let answer = null;
    dialog.onclose = () => resolve(answer);
    patch(dialog, []);
    patch(dialog, h('form', {method: 'dialog', onsubmit: event => { answer = event.target.elements.answer?.value ?? true; }},
      h('h2', {id: 'question'}, question), detail && h('p', detail),
      field && h('label.field', field.label, h('input', {name: 'answer', required: true, ...field.props})),
      h('div.buttons', h('button', {type: 'button', onclick: () => dialog.close()}, 'Back'), h('button.primary', verb))));
    dialog.showModal();
  });
}

/** hover gives an SVG a tip and a click for whatever `find` says is at a point: {lines, go}. */
export function hover(find) {
  const tip = document.getElementById('tip');
  const at = event => {
    const point = new DOMPoint(event.clientX, event.clientY).matrixTransform(event.currentTarget.getScreenCTM().inverse());
    return find(point.x, point.y);
  };
  return {
    onclick: event => at(event)?.go?.(),
    onpointerleave: () => { tip.hidden = true; },
    onpointermove: event => {
      const found = at(event);
      event.currentTarget.style.cursor = found?.go ? 'pointer' : '';
      if ((tip.hidden = !found)) return;
      patch(tip, found.lines.map(line => line && h('div', line)));
      const above = event.clientY + tip.offsetHeight + 24 > innerHeight;
      tip.style.left = `${Math.min(event.clientX + 14, innerWidth - tip.offsetWidth - 20)}px`;
      tip.style.top = `${event.clientY + (above ? -tip.offsetHeight - 8 : 16)}px`;
    },
  };
}

/** pictureWidth is the room inside a card that spans the page. */
export const pictureWidth = () => Math.max(document.getElementById('main').clientWidth - 82, 280);
export const box = (x, y, width, height) => `M${x.toFixed(1)} ${y.toFixed(2)}H${(x + width).toFixed(1)}V${(y + height).toFixed(2)}H${x.toFixed(1)}z`;
export const legend = items => h('ul.legend', items.map(([kind, text]) => h('li', h('svg', {viewBox: '0 0 12 12', 'aria-hidden': 'true'},
  h('rect', {class: kind, width: 12, height: 12, rx: 2})), text)));
