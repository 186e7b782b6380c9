import {SignedOut} from './api.js';
import {h, patch} from './dom.js';
import {link, problem, toast} from './ui.js';

// A feed rests this many times as long as its answer took, so that a busy cluster is asked less.
// Forecasts are made one at a time for everyone, so those who ask for them rest longer.
const usualRest = 5;
export const forecastRest = 25;

/** View is one address's state: its query, and the feeds that keep its data fresh while it is seen. */
export class View {
  #feeds = [];
  #closed = false;
  #timer;

  constructor(session, path, query, signedOut) {
    Object.assign(this, {session, path, query, signedOut});
  }

  /** feed calls load now, whenever `inputs` gives something new, and every so often. Its result has the data or the error. */
  feed(load, everyMs, inputs = () => this.query, rest = usualRest) {
    const feed = {turn: 0, inputs: () => JSON.stringify(inputs())};
    feed.load = async () => {
      clearTimeout(feed.timer);
      const turn = ++feed.turn, began = performance.now();
      if (this.#closed || (feed.due = document.hidden)) return;
      feed.asked = feed.inputs();
      const result = await load().then(data => ({data, error: null}), error => ({error}));
      if (turn !== feed.turn || this.#closed) return;
      if (result.error instanceof SignedOut) return this.signedOut(result.error);
      Object.assign(feed, result);
      if (everyMs) feed.timer = setTimeout(feed.load, Math.max(everyMs, result.error ? 0 : rest * (performance.now() - began)));
      this.draw();
      this.#loadChanged();
    };
    this.#feeds.push(feed);
    queueMicrotask(feed.load);
    return feed;
  }

  #loadChanged() {
    for (const feed of this.#feeds) if (feed.asked !== feed.inputs()) feed.load();
  }

  /** set changes the query in place. With a delay, the feeds wait for the typing to pause. */
  set(changes, delayMs = 0) {
    Object.assign(this.query, changes);
    history.replaceState(null, '', link(this.path, this.query));
    this.changed(delayMs);
  }

  changed(delayMs = 0) {
    this.draw();
    clearTimeout(this.#timer);
    this.#timer = setTimeout(() => this.#loadChanged(), delayMs);
  }

  /** act runs an action, says how it went, and refreshes. It resolves to whether it was done. */
  async act(action) {
    try {
      const said = await action();
      if (said) toast(said);
      return Boolean(said);
    } catch (error) {
      toast(error.message, true);
      return false;
    } finally {
      for (const feed of this.#feeds) feed.load();
    }
  }

  /** when shows a feed's last data, under its error if it has one. */
  when(feed, show) {
    return [problem(feed.error), feed.data !== undefined ? show(feed.data) : !feed.error && h('p.loading', 'Loading…')];
  }

  draw() {
    if (!this.#closed) patch(document.getElementById('main'), h('div.view', {key: this.path}, this.render()));
  }

  resume() {
    for (const feed of this.#feeds) if (feed.due) feed.load();
  }

  close() {
    this.#closed = true;
    document.getElementById('tip').hidden = true;
  }
}
