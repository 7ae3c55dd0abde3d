// A client for `cogfit serve`. Load it with a script tag; it defines `Cogfit`.
//
//   const session = await Cogfit.join();
//   while (!session.done) await session.tell(await show(session.design));
"use strict";

const Cogfit = (() => {
  const PASSING = [408, 429, 502, 503, 504, 507]; // After these, the same request may yet succeed.
  const FINAL = [400, 409, 413, 422]; // After these, the answer will never be taken.
  const home = document.currentScript?.src.match(/^(.*)\/cogfit\/client\.js/)?.[1] ?? "";

  class Session {
    #url; #onWait; #storage; #key; #kept; #token = "";

    // A named person can resume after the browser closes. An unnamed one lasts as long as the tab, so that the
    // next person at this computer does not continue their session.
    async open({ url = home, name = "", onWait = () => {} } = {}) {
      this.#url = url.replace(/\/$/, "");
      this.#onWait = onWait;
      this.#storage = name ? localStorage : sessionStorage;
      this.#key = `cogfit ${this.#url} ${name}`;
      const bytes = crypto.getRandomValues(new Uint8Array(24));
      const request = Array.from(bytes, (byte) => byte.toString(16).padStart(2, "0")).join("");
      this.#kept = JSON.parse(this.#storage.getItem(this.#key)) ?? { request, unsent: {} };
      this.#keep(undefined);
      const step = await this.#call("POST", "participants", { name, request: this.#kept.request });
      this.#token = step.token;
      this.#take(step);
      await this.#resend();
      return this;
    }

    // Answer the pending trial, or give null if it was lost. `design` is what was shown, if that differs.
    // It keeps trying until the server has the answer, and the answer outlives a reload.
    async tell(outcome, design = null) {
      if (this.#kept.unsent[this.#token]) throw new Error("The last answer has not arrived. Await tell(), or reload to send it.");
      this.#keep({ trial: this.trial + this.done, body: { outcome, design } });
      await this.#resend();
    }

    estimate() {
      return this.#call("GET", "estimate");
    }

    // After this, joining starts a new session.
    forget() {
      this.#storage.removeItem(this.#key);
    }

    #take({ trial, trials, design, done }) {
      Object.assign(this, { trial, trials, design, done });
    }

    // Kept by token, so that a server started on the wrong folder neither gets the answer nor erases it.
    #keep(unsent) {
      this.#kept.unsent[this.#token] = unsent;
      this.#storage.setItem(this.#key, JSON.stringify(this.#kept));
    }

    async #resend() {
      const unsent = this.#kept.unsent[this.#token];
      try {
        if (unsent) this.#take(await this.#call("PUT", `trials/${unsent.trial}`, unsent.body));
      } catch (error) {
        if (FINAL.includes(error.status)) this.#keep(undefined);
        throw error;
      }
      this.#keep(undefined);
    }

    async #call(method, path, body) {
      const headers = { "Content-Type": "application/json", ...(this.#token && { Authorization: `Bearer ${this.#token}` }) };
      for (let pause = 100; ; pause = Math.min(2 * pause, 3000)) {
        let status, text;
        try {
          const signal = AbortSignal.timeout(path === "estimate" ? 120000 : 15000);
          const reply = await fetch(`${this.#url}/api/${path}`, { method, headers, signal, body: JSON.stringify(body) });
          [text, status] = [await reply.text(), reply.status];
        } catch {
          // The connection dropped. Sending again is harmless.
        }
        const waiting = status === undefined || PASSING.includes(status);
        this.#onWait(waiting);
        if (status === 200) return JSON.parse(text);
        if (!waiting) {
          const message = text.startsWith('{"error"') ? JSON.parse(text).error : `The server answered ${status}.`;
          throw Object.assign(new Error(message), { status });
        }
        await new Promise((wake) => setTimeout(wake, pause * (0.5 + Math.random())));
      }
    }
  }

  return { join: (options) => new Session().open(options) };
})();
