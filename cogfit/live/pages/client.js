// A client for `cogfit serve`. Load it with a script tag; it defines `Cogfit`.
//
//   const session = await Cogfit.join();
//   while (!session.done) await session.tell(await show(session.design));
"use strict";

const Cogfit = (() => {
  const PASSING = [408, 429, 502, 503, 504, 507]; // After these, the same request may yet succeed.
  const FINAL = [400, 409, 413, 422]; // After these, the answer will never be taken.
  const FIRST_CONTACT_SECONDS = 10;
  const DOUBLE_CLICK_MS = 500;
  const home = document.currentScript?.src.match(/^(.*)\/cogfit\/client\.js/)?.[1] ?? "";

  const sleep = (milliseconds) => new Promise((wake) => setTimeout(wake, milliseconds));

  // Requests to one server, sent again while that may help.
  class Connection {
    constructor({ url = home, patience = 300, onWait = () => {}, onGiveUp = (error) => Promise.reject(error) }) {
      Object.assign(this, { url: url.replace(/\/$/, ""), patience, onWait, onGiveUp, reached: false });
    }

    // Returns the reply's JSON. An error has the `status` of the reply, if there was one.
    async call(method, path, token, body) {
      let started = Date.now();
      for (let pause = 100; ; pause = Math.min(2 * pause, 3000)) {
        const { status, content } = await this.send(method, path, token, body);
        const message = content?.error ?? this.describe(status);
        if (status !== undefined && !PASSING.includes(status)) {
          this.onWait(false, "");
          if (status === 200 && content?.trials !== undefined) return content;
          throw Object.assign(new Error(message), { status });
        }
        // A browser reports a bad certificate or a refused origin just as it does a dropped connection. Those faults
        // show from the first request on, so a server that has never answered gets less time.
        const seconds = this.reached ? this.patience : Math.min(this.patience, FIRST_CONTACT_SECONDS);
        if (Date.now() - started < 1000 * seconds) {
          this.onWait(true, message);
          await sleep(pause * (0.5 + Math.random()));
        } else {
          this.onWait(false, "");
          const causes = " It may be down, its certificate may not be trusted, or it may not allow this page's origin.";
          await this.onGiveUp(Object.assign(new Error(status ? message : message + causes), { status }));
          started = Date.now();
        }
      }
    }

    // Returns the `status` and `content` of one reply, or neither if none came.
    async send(method, path, token, body) {
      const headers = { "Content-Type": "application/json", ...(token && { Authorization: `Bearer ${token}` }) };
      const timeout = new AbortController();
      // Made outside the try, so that a request which can never be sent is not taken for a dropped connection.
      const request = new Request(`${this.url}/api/${path}`, { method, headers, body: JSON.stringify(body), signal: timeout.signal });
      if (!/^https?:/.test(request.url)) throw new Error(`The server's url must be like https://study.example.org, not "${this.url}".`);
      const timer = setTimeout(() => timeout.abort(), path === "estimate" ? 120000 : 15000);
      try {
        const reply = await fetch(request);
        const text = await reply.text();
        this.reached = true;
        return { status: reply.status, content: parsed(text) };
      } catch (error) {
        if (error.name !== "TypeError" && error.name !== "AbortError") throw error;
        return {};
      } finally {
        clearTimeout(timer);
      }
    }

    describe(status) {
      if (status === undefined) return "The server cannot be reached.";
      return status === 200 ? "What answers at this address is not a cogfit server." : `The server answered ${status}.`;
    }
  }

  function parsed(text) {
    try {
      return JSON.parse(text);
    } catch {
      return null;
    }
  }

  // One person's session. The browser keeps `request`, which identifies them, and any answer that is still `unsent`.
  // A named person's outlasts the browser's closing, and an unnamed one's lasts as long as the tab.
  class Session {
    constructor(connection, name) {
      this.name = name;
      this.answered = 0;
      this._connection = connection;
      this._storage = name ? localStorage : sessionStorage;
      this._key = `cogfit ${connection.url} ${name}`;
    }

    // Answer the pending trial, or give null if it was lost. `design` is what was shown, if that differs.
    // `context` has other facts to keep with the trial, such as the screen's size.
    // It resolves once the server has the answer, and the answer outlives a reload.
    async tell(outcome, design = null, context = undefined) {
      if (this._kept().unsent[this._token]) {
        throw new Error("The last answer has not arrived. Await tell(), or call resend().");
      }
      this._keepUnsent(this._token, { trial: this.answered + 1, body: { outcome, design, context } });
      await this.resend();
    }

    // Send the answer that has not been acknowledged, if there is one.
    async resend() {
      const step = await this._deliver(this._token);
      if (step) this._take(step);
    }

    estimate() {
      return this._connection.call("GET", "estimate", this._token);
    }

    // After this, joining starts a new session. An unsent answer stays, and goes to the session that it belongs to.
    forget() {
      this._keep({ ...this._kept(), request: undefined });
    }

    // Load the page afresh for another person, without `?name=`. A named person can still come back to theirs.
    leave() {
      this._handOver();
      location.reload();
      return new Promise(() => {});
    }

    _handOver() {
      if (!this.name) this.forget();
      const address = new URL(location.href);
      address.searchParams.delete("name");
      history.replaceState(history.state, "", address);
    }

    // Take up the session that this browser keeps, if the server knows it. Nobody is enrolled.
    async _resume() {
      const { request } = this._kept();
      if (request) await this._join(request, true).catch(unless(404));
    }

    // A server that was started on another folder does not know the token. It neither gets the answer nor erases it.
    async _deliverAll() {
      for (const token of Object.keys(this._kept().unsent)) await this._deliver(token).catch(unless(401, 500, ...FINAL));
    }

    async _enrol() {
      const bytes = crypto.getRandomValues(new Uint8Array(24));
      const fresh = Array.from(bytes, (byte) => byte.toString(16).padStart(2, "0")).join("");
      const { request = fresh, unsent } = this._kept();
      this._keep({ request, unsent });
      await this._join(request, false);
    }

    async _join(request, resumeOnly) {
      const step = await this._connection.call("POST", "participants", "", { name: this.name, request, resume_only: resumeOnly });
      this._token = step.token;
      this._take(step);
    }

    // Returns the step that follows this token's unsent answer, or nothing if it has none.
    async _deliver(token) {
      const unsent = this._kept().unsent[token];
      if (!unsent) return undefined;
      try {
        const step = await this._connection.call("PUT", `trials/${unsent.trial}`, token, unsent.body);
        this._keepUnsent(token, undefined);
        return step;
      } catch (error) {
        if (FINAL.includes(error.status)) this._keepUnsent(token, undefined);
        throw error;
      }
    }

    _take({ trial, trials, design, done }) {
      Object.assign(this, { trial, trials, design, done, answered: done ? trial : trial - 1 });
    }

    _kept() {
      return { unsent: {}, ...parsed(this._storage.getItem(this._key)) };
    }

    _keep(kept) {
      this._storage.setItem(this._key, JSON.stringify(kept));
    }

    _keepUnsent(token, answer) {
      const kept = this._kept();
      kept.unsent[token] = answer;
      this._keep(kept);
    }
  }

  // Whoever left an answer unsent in this browser may never come back to send it.
  async function deliverLeftovers(connection) {
    const prefix = `cogfit ${connection.url} `;
    const keys = [...Object.keys(sessionStorage), ...Object.keys(localStorage)].filter((key) => key.startsWith(prefix));
    for (const key of keys) await new Session(connection, key.slice(prefix.length))._deliverAll();
  }

  // Returns a handler that passes over errors with these statuses.
  function unless(...statuses) {
    return (error) => {
      if (!statuses.includes(error.status)) throw error;
    };
  }

  // Cover the page with a question and a button for each label. Returns the index of the one pressed.
  let lastQuestion = Promise.resolve();
  function ask(question, labels) {
    lastQuestion = lastQuestion.then(() => showQuestion(question, labels));
    return lastQuestion;
  }

  async function showQuestion(question, labels) {
    const styled = (tag, style, textContent = "") => {
      const made = Object.assign(document.createElement(tag), { textContent });
      made.style.cssText = style;
      return made;
    };
    const cover = styled("div", "position: fixed; top: 0; left: 0; right: 0; bottom: 0; z-index: 1000; overflow: auto; background: #fff; color: #1c2430");
    const box = styled("div", "max-width: 32rem; margin: 15vh auto 0; padding: 1rem; font: 18px/1.5 system-ui, sans-serif");
    const text = styled("p", "outline: none; overflow-wrap: anywhere", question);
    const buttons = labels.map((label) =>
      styled("button", "display: block; width: 100%; margin: .8rem 0; padding: .7rem; font: inherit; overflow-wrap: anywhere", label),
    );
    cover.setAttribute("role", "dialog");
    cover.setAttribute("aria-label", question);
    buttons.forEach((button) => (button.disabled = true));
    box.append(text, ...buttons);
    cover.append(box);
    // The cover lies outside the body, which an experiment may redraw. The hidden body takes no clicks or focus.
    const [focused, visibility] = [document.activeElement, document.body.style.visibility];
    document.body.style.visibility = "hidden";
    document.documentElement.append(cover);
    text.tabIndex = -1;
    text.focus();
    // Nor may the experiment's own listeners hear what is typed here.
    for (const type of ["keydown", "keyup", "click"]) cover.addEventListener(type, (event) => event.stopPropagation());
    await sleep(DOUBLE_CLICK_MS);
    buttons.forEach((button) => (button.disabled = false));
    const chosen = await new Promise((choose) => buttons.forEach((button, index) => (button.onclick = () => choose(index))));
    cover.remove();
    document.body.style.visibility = visibility;
    focused?.focus();
    return chosen;
  }

  async function askIfSamePerson({ name, answered, trials, done }) {
    const progress = done ? "has finished this study" : `has done ${answered} of ${trials} trials`;
    const question = `${name || "Someone"} ${progress} in this browser. Is that you?`;
    const chosen = await ask(question, ["Yes, that is me", "No, I am someone else"]);
    return chosen === 0;
  }

  // Whoever comes to a page that nobody has touched for a while is asked who they are.
  async function watchForAbsence(session, seconds, isSamePerson) {
    let touched = Date.now();
    // By the clock, since timers stand still while a computer sleeps.
    const absent = () => Date.now() - touched > 1000 * seconds;
    const notice = () => {
      if (!absent()) touched = Date.now();
    };
    for (const type of ["pointerdown", "keydown", "click", "wheel"]) addEventListener(type, notice, { capture: true, passive: true });
    for (;;) {
      await sleep(250);
      if (!absent()) continue;
      dispatchEvent(new Event("cogfit-idle"));
      if (!(await isSamePerson(session))) await session.leave();
      touched = Date.now();
    }
  }

  // Returns the session of the person at the page. docs/live.md has the options.
  async function join(options = {}) {
    const { begin = () => {}, isSamePerson = askIfSamePerson, idleSeconds } = options;
    const connection = new Connection(options);
    const session = new Session(connection, String(options.name ?? ""));
    await deliverLeftovers(connection);
    await session._resume();
    if (!session.answered) {
      await begin(session);
      await session._enrol();
    }
    if (session.answered && !(await isSamePerson(session))) {
      session._handOver();
      return join({ ...options, name: "" });
    }
    if (idleSeconds) watchForAbsence(session, idleSeconds, isSamePerson);
    return session;
  }

  // From now on, the second click of a double click, and the repeats of a held Enter key, press no button.
  function ignoreRepeats() {
    const drop = (event) => {
      event.preventDefault();
      event.stopPropagation();
    };
    addEventListener("click", (event) => event.detail > 1 && drop(event), true);
    addEventListener("keydown", (event) => event.repeat && event.key === "Enter" && drop(event), true);
  }

  return { join, ask, ignoreRepeats, DOUBLE_CLICK_MS };
})();
