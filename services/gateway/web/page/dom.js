// Views describe the page with h, and patch makes it so, which keeps focus, scrolling and selected text.
// A string only ever becomes a text node, so users' text cannot become markup.

const svgTags = new Set(['svg', 'g', 'path', 'rect', 'line', 'text', 'defs', 'pattern']);
const described = new WeakMap();

/** h('td.number', {title}, child, ...) describes an element. The attributes may be left out. */
export function h(selector, ...rest) {
  const [tag, ...classes] = selector.split('.');
  const props = rest[0]?.constructor === Object && !rest[0].tag ? {...rest.shift()} : {};
  if (classes.length) props.class = [...classes, props.class].filter(Boolean).join(' ');
  return {tag, props, children: rest};
}

const kindOf = item => item.tag ? `${item.tag} ${item.props.key ?? ''}` : '#text';

/** patch makes an element's children as described. Null and false describe nothing. */
export function patch(parent, children) {
  const items = [children].flat(Infinity).filter(item => item != null && item !== false && item !== '');
  const spare = Map.groupBy(parent.childNodes, node => kindOf(described.get(node) ?? (node.tagName ? {tag: '?', props: {}} : '')));
  const nodes = items.map(item => spare.get(kindOf(item))?.shift() ?? create(item));
  for (const node of [...spare.values()].flat()) node.remove();
  let next = parent.firstChild;
  nodes.forEach((node, i) => {
    if (node === next) next = node.nextSibling;
    else if (node.contains(document.activeElement)) next = moveBehind(node, next);
    else parent.insertBefore(node, next);
    update(node, items[i]);
  });
}

// Moving the focused node would blur it, so those before it move instead.
function moveBehind(node, first) {
  const passed = [];
  for (let other = first; other !== node; other = other.nextSibling) passed.push(other);
  node.after(...passed);
  return first;
}

function create({tag}) {
  if (!tag) return document.createTextNode('');
  return svgTags.has(tag) ? document.createElementNS('http://www.w3.org/2000/svg', tag) : document.createElement(tag);
}

function update(node, item) {
  if (!item.tag) {
    if (node.data !== String(item)) node.data = item;
    return;
  }
  const before = described.get(node)?.props ?? {};
  described.set(node, item);
  patch(node, item.children);
  for (const name in {...before, ...item.props}) {
    const value = item.props[name];
    if (name === 'value' || name === 'checked' || name === 'indeterminate') {
      if (node[name] !== value) node[name] = value ?? '';
    } else if (value === before[name] || name === 'key') continue;
    else if (name.startsWith('on')) node[name] = value;
    else if (name === 'style') node.style.cssText = value ?? '';
    else if (value == null || value === false) node.removeAttribute(name);
    else node.setAttribute(name, value === true ? '' : value);
  }
}
