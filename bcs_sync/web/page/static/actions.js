// The buttons. Each asks first, takes a reason for the audit log, and reports what came of it.

import { keyOf } from "./address.js";
import { h, show, submitted } from "./dom.js";
import { describe, toneOf } from "./outcome.js";
import { icon, nameList, notices } from "./parts.js";
import { askAgain, call, fleet, messageOf, sleep } from "./server.js";
import { capital, named, plural, t } from "./words.js";

/** @import { Child } from "./dom.js" */
/** @typedef {"reconcile" | "resync" | "retry" | "pause" | "resume" | "approve" | "trust"} Action */
/** @typedef {{ cluster?: string, target?: string, object?: ObjectName, identity?: ClusterDetails["identity"] }} Subject */
/** @typedef {{ text: string, more?: Child, confirm?: string, isDestructive?: boolean, kwargs?: object, check?: () => Promise<void> }} Question */
/** @typedef {{ title: string, taskId?: string, isTaken?: boolean, outcomes?: Outcome[], error?: string }} Report */

// A request that no worker took in time is dropped, so that no approval lies in wait.
const EXPIRES_SECONDS = 60;
const REPORT_MS = 30_000;
const OUTCOMES_SHOWN = 4;
// Flower does these itself, so that stopping writes never waits for a worker.
const WITHOUT_WORKER = ["pause", "resume", "trust"];

/** @type {Map<string, Report>} by title, so that a second try takes the place of the first */
const reports = new Map();

export const mayAct = () => fleet.pulse?.read_only === false;

/** @param {Action} action @param {Subject} subject */
function titleOf(action, { cluster, target, object }) {
  const place = cluster
    ? [cluster, target].filter(Boolean).join(" ")
    : t("{target} in all clusters", { target: target ?? "" });
  return `${capital(named(action))} ${object ? `${keyOf(object)} · ` : ""}${place}`;
}

/** @param {Action} action @param {Subject} subject */
export function button(action, subject) {
  const title = titleOf(action, subject);
  // Pause and Resume are one button, so that it keeps the focus.
  const key = action === "resume" && subject.cluster ? "pause" : action;
  const attributes = { type: "button", "aria-label": title, "data-key": key, onclick: () => confirm(action, subject) };
  return mayAct() &&
    h(key === "approve" || key === "trust" ? "button.danger" : "button", attributes, capital(named(action)));
}

/** @param {Action} action @param {Subject} subject @returns {Promise<Question>} */
async function questionOf(action, { cluster = "", target = "", object, identity }) {
  if (action === "approve") {
    return approval((await call(`sync/api/held?${new URLSearchParams({ cluster, target })}`)).held[0]);
  }
  if (action === "trust") {
    const old = identity?.trusted ?? t("the one whose records the targets have");
    return await trusting(cluster, old, identity?.answering ?? "");
  }
  const effects = {
    reconcile: t(
      "Reads the source again, compares every record with it, and repairs what differs. Held deletions stay held.",
    ),
    resync: object
      ? t("Writes this record to {target} again, changed or not.", { target })
      : t("Writes every record of this cluster to {target} again, changed or not.", { target }),
    retry: t("Tries what has failed again now."),
    pause: t("Stops writing to {target} until it is resumed, also across a restart. Changes wait, and none is lost.", {
      target,
    }),
    resume: t("Writes to {target} again, beginning with what has waited.", { target }),
  };
  return { text: effects[action] };
}

/** @param {string} cluster @param {string} old @param {string} now @returns {Promise<Question>} */
async function trusting(cluster, old, now) {
  const query = new URLSearchParams({ cluster });
  /** @type {Diff} */
  const { differences, counts, errors } = await call(`sync/api/diff?${query}`);
  const names = differences.filter((each) => each.action === "delete").map((each) => `${each.target} ${keyOf(each)}`);
  return {
    text: t(
      "Accepts the cluster with the identity {now} in place of {old}. Records of objects that it lacks are deleted, unless the guard holds them.",
      { old, now },
    ),
    more: [
      notices("warn", errors, t("Not compared:")),
      h("p", {}, plural("The diff finds {n} such record.", "The diff finds {n} such records.", { n: counts.delete })),
      counts.delete > 0 && nameList(names, counts.delete),
    ],
    isDestructive: true,
    async check() {
      if ((await call(`sync/api/cluster?${query}`)).identity.answering === now) return;
      throw new Error(t("That cluster no longer answers there, so nothing was changed."));
    },
  };
}

/** @param {Held | undefined} held with every name @returns {Question} */
function approval(held) {
  if (!held) throw new Error(t("Nothing is held any more."));
  const { count: n, target, keys } = held, replaced = new Set(held.replacements);
  return {
    text: plural(
      "{n} record will be deleted from {target}. That cannot be undone.",
      "{n} records will be deleted from {target}. That cannot be undone.",
      { n, target },
    ),
    more: nameList(keys.map((key) => (replaced.has(key) ? `${key} ${t("(deleted and made again)")}` : key))),
    confirm: plural("Delete {n} record", "Delete {n} records", { n }),
    isDestructive: true,
    kwargs: { allow_deletes: true, reviewed: held.fingerprint },
  };
}

/** @param {Action} action @param {Subject} subject */
async function confirm(action, subject) {
  const title = titleOf(action, subject);
  reports.set(title, { title }); // a question may need a diff, which takes a while
  const question = await questionOf(action, subject).catch((error) => finish({ title, error: messageOf(error) }));
  if (!question) return;
  dismiss({ title });
  if (document.querySelector("dialog")) return;
  const { text, more, isDestructive, confirm = capital(named(action)) } = question;
  const dialog =
    /** @type {HTMLDialogElement} */ (h("dialog", { "aria-labelledby": "question", "aria-describedby": "effect" }));
  const onsubmit = (/** @type {Event} */ event) => {
    const { reason } = submitted(event), { cluster, target, object } = subject;
    const names = object && { kind: object.kind, namespace: object.namespace, name: object.name };
    dialog.close();
    run(title, action === "approve" ? "reconcile" : action, {
      cluster,
      target,
      ...names,
      ...question.kwargs,
      ...(reason && { reason }),
    }, question.check);
  };
  const field = {
    name: "reason",
    autofocus: true,
    autocomplete: "off",
    required: isDestructive,
    pattern: isDestructive && ".*\\S.*",
  };
  show(
    dialog,
    h("form", { onsubmit }, [
      h("h2", { id: "question" }, title),
      h("p", { id: "effect" }, text),
      more,
      h(
        "label",
        {},
        isDestructive ? t("Reason, for the audit log") : t("Reason, for the audit log (optional)"),
        h("input", field),
      ),
      h("div.buttons", {}, [
        h("button", { type: "button", onclick: () => dialog.close() }, t("Cancel")),
        h(isDestructive ? "button.primary.danger" : "button.primary", {}, confirm),
      ]),
    ]),
  );
  dialog.onclose = () => dialog.remove();
  document.body.append(dialog);
  dialog.showModal();
}

/** @param {string} title @param {string} task @param {object} kwargs @param {Question["check"]} check */
async function run(title, task, kwargs, check) {
  /** @type {Report} */
  const report = { title };
  reports.set(title, report);
  fleet.redraw();
  try {
    await check?.();
    report.outcomes = WITHOUT_WORKER.includes(task)
      ? (await call(`sync/api/${task}`, kwargs)).outcomes
      : await runTask(report, task, kwargs);
  } catch (error) {
    report.error = messageOf(error);
  }
  finish(report);
}

/** @param {Report} report @param {string} task @param {object} kwargs @returns {Promise<Outcome[]>} */
async function runTask(report, task, kwargs) {
  report.taskId =
    (await call(`api/task/async-apply/bcs.${task}`, { kwargs, expires: EXPIRES_SECONDS }, 15_000))["task-id"];
  for (const began = Date.now();; await sleep(Math.min(200 + (Date.now() - began) / 10, 2000))) {
    const { state, result } = await call(`api/task/result/${report.taskId}`, undefined, 15_000);
    if (state === "SUCCESS") return result;
    if (state === "FAILURE") throw new Error((await call(`sync/api/failure?task=${report.taskId}`)).error);
    report.isTaken = state === "STARTED";
    if (!report.isTaken && Date.now() - began > EXPIRES_SECONDS * 1000) {
      throw new Error(t("No control worker took the request, so it was dropped."));
    }
  }
}

/** @param {Report} report */
function finish(report) {
  reports.set(report.title, report);
  askAgain();
  const dismissUnlessRead = () => {
    if (document.querySelector(".reports:hover, .reports:focus-within")) setTimeout(dismissUnlessRead, 2000);
    else if (reports.get(report.title) === report) dismiss(report);
  };
  setTimeout(dismissUnlessRead, REPORT_MS);
}

/** @param {Report} report */
function dismiss({ title }) {
  reports.delete(title);
  fleet.redraw();
}

export const reportList = () =>
  h(
    "section.reports",
    { id: "reports", "aria-live": "polite", "aria-label": t("Outcomes") },
    [...reports.values()].map(reportCard),
  );

/** @param {Report} report */
function reportCard(report) {
  const { title, taskId, isTaken, outcomes, error } = report;
  const order = ["bad", "warn", "good"];
  const worstFirst = [...outcomes ?? []].sort((a, b) => order.indexOf(toneOf(a)) - order.indexOf(toneOf(b)));
  const tone = error ? "bad" : worstFirst.length ? toneOf(worstFirst[0]) : "plain";
  const more = worstFirst.length - OUTCOMES_SHOWN;
  const close = { type: "button", "aria-label": t("Dismiss: {title}", { title }), onclick: () => dismiss(report) };
  return h("div.report", { "data-key": title, "data-tone": tone }, [
    h("div.heading", {}, icon(tone), h("b", {}, title), h("button.close", close, "×")),
    error && notices("bad", [error]),
    !error && !outcomes && h("p.loading", {}, taskId && !isTaken ? t("Waiting for a control worker…") : t("Working…")),
    worstFirst.slice(0, OUTCOMES_SHOWN).map((each) =>
      h(
        "div.outcome",
        {},
        worstFirst.length > 1 && h("span.muted", {}, `${each.cluster} ${each.target}`),
        describe(each),
      )
    ),
    more > 0 && h("p.muted", {}, t("and {n} more", { n: more })),
    taskId && (isTaken || outcomes || error) &&
    h("a", { href: `task/${encodeURIComponent(taskId)}` }, t("Task in Flower")),
  ]);
}
