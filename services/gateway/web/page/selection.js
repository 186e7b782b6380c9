import {h} from './dom.js';

/** Selection is the rows ticked in a table. Only rows in sight count, so an action never reaches one that is not. */
export class Selection {
  #keys = new Set();
  #last;

  constructor(view, keyOf) {
    Object.assign(this, {view, keyOf});
  }

  has = row => this.#keys.has(this.keyOf(row));

  clear = () => this.#set([], false, true);

  #set(rows, ticked, afresh) {
    if (afresh) this.#keys.clear();
    for (const row of rows) this.#keys[ticked ? 'add' : 'delete'](this.keyOf(row));
    this.view.draw();
  }

  /** column is the table's first. Shift ticks every row since the last one clicked. */
  column(rows) {
    const ticked = rows.filter(this.has).length;
    const click = (row, event) => {
      const here = rows.indexOf(row), last = rows.findIndex(other => this.keyOf(other) === this.#last);
      const from = event.shiftKey && last >= 0 ? last : here;
      this.#last = this.keyOf(row);
      this.#set(rows.slice(Math.min(from, here), Math.max(from, here) + 1), event.target.checked);
    };
    return {
      class: 'tick',
      heading: h('input', {
        type: 'checkbox', 'aria-label': 'Select all on this page', disabled: !rows.length, checked: ticked > 0 && ticked === rows.length,
        indeterminate: ticked > 0 && ticked < rows.length, onclick: event => this.#set(rows, event.target.checked, true),
      }),
      cell: row => rows.includes(row) &&
        h('input', {type: 'checkbox', 'aria-label': `Select ${this.keyOf(row)}`, checked: this.has(row), onclick: event => click(row, event)}),
    };
  }
}
