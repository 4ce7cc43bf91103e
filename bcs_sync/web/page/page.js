// Everything from outside enters the page as a text node, never as markup.

const REFRESH_MS = 2000;
const TIMEOUT_MS = 15000;
// A request that no worker took in time is dropped, so that no approval lies in wait.
const EXPIRES_SECONDS = 60;
const TONES = { synced: "good", syncing: "good", down: "bad", unread: "bad", behind: "bad", failing: "bad" };

const find = (selector) => document.querySelector(selector);
const sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms));
const count = (number) => number.toLocaleString("en");
const sum = (numbers) => numbers.reduce((total, each) => total + each, 0);

function make(tag, attributes, ...children) {
  const isDrawn = ["line", "path", "text"].includes(tag);
  const node = isDrawn ? document.createElementNS(find("#plot").namespaceURI, tag) : document.createElement(tag);
  Object.entries(attributes).forEach(([name, value]) => node.setAttribute(name, value));
  node.append(...children);
  return node;
}

// Touches only what changed, so that focus, a selection or a click in progress survives a refresh.
function show(parent, children) {
  children.forEach((child, index) => {
    const old = parent.childNodes[index];
    if (!old) parent.append(child);
    else if (child.tagName === "TR" && old.tagName === "TR") show(old, [...child.childNodes]);
    else if (!old.isEqualNode(child)) old.replaceWith(child);
  });
  while (parent.childNodes.length > children.length) parent.lastChild.remove();
}

async function call(path, options = {}) {
  // A login in the page's own address would make fetch refuse a relative one.
  const url = new URL(path, location.origin + location.pathname);
  const response = await fetch(url, { ...options, signal: AbortSignal.timeout(TIMEOUT_MS) });
  if (!response.ok) throw new Error(`Flower answered HTTP ${response.status}`);
  return response.json();
}

function button(label, task, kwargs, question = "") {
  return make("button", { "data-task": task, "data-kwargs": JSON.stringify(kwargs), "data-question": question }, label);
}

async function runTask(task, kwargs) {
  const reason = find("#reason").value.trim();
  find("#reason").value = "";
  const body = JSON.stringify({ kwargs: { ...kwargs, ...(reason && { reason }) }, expires: EXPIRES_SECONDS });
  const headers = { "X-Bcs-Sync-Page": "1" }; // for the audit log
  const { "task-id": id } = await call(`api/task/async-apply/bcs.${task}`, { method: "POST", headers, body });
  const deadline = Date.now() + EXPIRES_SECONDS * 1000;
  for (;;) {
    const { state, result } = await call(`api/task/result/${id}`);
    if (state === "SUCCESS") return result;
    if (state === "FAILURE") throw new Error(result.replace(/^SyncError\(["'](.*)["']\)$/s, "$1"));
    if (state !== "STARTED" && Date.now() > deadline) throw new Error("no control worker took the request");
    await sleep(300);
  }
}

async function trigger({ task, kwargs, question }) {
  if (question && !confirm(question)) return;
  const { cluster, target } = JSON.parse(kwargs);
  const subject = `${task} ${cluster} ${target}`;
  const line = make("li", { title: "Click to dismiss" }, `${subject}: working…`);
  line.onclick = () => line.remove();
  find("#outcomes").append(line);
  try {
    const [{ error, skipped, summary, warnings = [] }] = await runTask(task, JSON.parse(kwargs));
    if (error || skipped) throw new Error(error || skipped);
    line.textContent = [`${subject}: ${summary}`, ...warnings].join("\n");
    line.className = warnings.length ? "warn" : "good";
    if (!warnings.length) setTimeout(() => line.remove(), 15000);
  } catch (error) {
    line.textContent = `${subject}: ${error.message}`;
    line.className = "bad";
  }
  await refresh();
}

function ago(seconds) {
  if (seconds === null) return "never";
  const [unit, length] = [["d", 86400], ["h", 3600], ["min", 60]].find(([, each]) => seconds >= 2 * each) ?? ["s", 1];
  return `${Math.floor(seconds / length)} ${unit} ago`;
}

const cell = (...children) => make("td", {}, ...children);
const numberCell = (text) => make("td", { class: "number" }, text);
const textCell = (text) => make("td", { class: "text" }, text);

function targetRow(cluster, each) {
  const pair = { cluster, target: each.target };
  return make(
    "tr", {},
    cell(cluster),
    cell(each.target),
    cell(make("strong", { class: TONES[each.state] ?? "warn" }, each.state)),
    ...[count(each.records), count(each.pending), `${each.lag_seconds.toFixed(1)} s`].map(numberCell),
    ...[each.failed, sum(Object.values(each.held))].map(count).map(numberCell),
    cell(ago(each.seconds_since_write)),
    cell(ago(each.seconds_since_reconciliation)),
    cell(
      button("Reconcile", "reconcile", pair),
      button("Resync", "resync", pair, `Write all ${count(each.records)} records of ${cluster} to ${each.target} again?`),
      button("Retry", "retry", pair),
      each.paused ? button("Resume", "resume", pair) : button("Pause", "pause", pair),
    ),
  );
}

function sourceLine({ cluster, objects, watcher, newest_change: change }) {
  const newest = change ? ` Newest change ${ago(change.seconds_ago)}: ${change.action} ${change.key}` : "";
  return make("li", {}, `${cluster}: ${count(objects)} objects, read by ${watcher ?? "no watcher"}.${newest}`);
}

function failedRow({ cluster, target, key, kind, namespace, name, attempts, error }) {
  const retry = button("Retry", "retry", { cluster, target, kind, namespace, name });
  return make("tr", {}, cell(cluster), cell(target), textCell(key), numberCell(attempts), textCell(error), cell(retry));
}

function heldGroup({ cluster, target, count: total, keys }) {
  const id = `held ${cluster} ${target}`;
  const more = total > keys.length ? [`and ${count(total - keys.length)} more, which \`bcs-sync diff\` lists`] : [];
  const approval = { cluster, target, allow_deletes: true, at_most: total };
  return make(
    "details", { id, ...(document.getElementById(id)?.open && { open: "" }) },
    make("summary", {}, `${cluster} ${target}: review ${count(total)}`),
    make("ul", {}, ...[...keys, ...more].map((key) => make("li", {}, key))),
    button(`Approve ${count(total)} deletions`, "reconcile", approval, `Delete ${count(total)} records from ${target}?`),
  );
}

function plot({ lag: samples, plot_seconds: longest }) {
  const { width, height } = find("#plot").getBoundingClientRect();
  const [left, right, top, bottom] = [48, width - 70, 10, height - 22];
  const span = Math.min(longest, Math.max(1, Math.ceil(-(samples[0]?.[0] ?? 0) / 120)) * 120);
  const worst = Math.max(1, ...samples.flatMap(([, lags]) => Object.values(lags)));
  const ceiling = [1, 2, 4, 10].map((each) => each * 10 ** Math.floor(Math.log10(worst))).find((each) => each >= worst);
  const x = (seconds) => right + (seconds / span) * (right - left);
  const y = (lag) => bottom - (lag / ceiling) * (bottom - top);
  const label = (text, at) => make("text", { class: "axis", "text-anchor": "end", ...at }, text);
  const grid = [0, ceiling / 2, ceiling].flatMap((lag) => [
    make("line", { x1: left, x2: right, y1: y(lag), y2: y(lag) }),
    label(`${lag} s`, { x: left - 8, y: y(lag) + 4 }),
  ]);
  const times = [span, span / 2, 0].map((seconds) =>
    label(seconds ? `${seconds / 60} min ago` : "now", { x: x(-seconds), y: height - 4, "text-anchor": "middle" }));
  const series = [...new Set(samples.flatMap(([, lags]) => Object.keys(lags)))].flatMap((name, index) => {
    // A time without a reading is a gap, and not a lag of zero.
    const steps = samples.map(([at, lags], n) =>
      name in lags && -at <= span ? `${name in (samples[n - 1]?.[1] ?? {}) ? "L" : "M"}${x(at)},${y(lags[name])}h0` : "");
    const look = { class: `series-${index % 3}` };
    return [
      make("path", { ...look, d: steps.join("").replace(/^L/, "M"), "data-target": name }),
      make("text", { ...look, x: right + 12, y: top + 10 + 16 * index }, name),
    ];
  });
  find("#plot").replaceChildren(...grid, ...times, ...series);
}

function showHealth(verdict, tone, problems) {
  Object.assign(find("#health"), { textContent: verdict, className: tone });
  document.title = `${verdict} · bcs-sync`;
  show(find("#problems"), problems.map((problem) => make("li", {}, problem)));
}

function render(state) {
  const targets = state.clusters.flatMap((each) => each.targets);
  const [failed, held] = [sum(targets.map((each) => each.failed)), sum(state.held.map((each) => each.count))];
  const none = targets.length ? "none" : "unknown";
  document.body.classList.toggle("read-only", state.read_only);
  showHealth(...(state.healthy ? ["Healthy", "good"] : ["Not healthy", "bad"]), state.problems);
  show(find("#notes"), state.notes.map((note) => make("li", {}, `Note: ${note}`)));
  show(find("#targets tbody"), state.clusters.flatMap((each) => each.targets.map((one) => targetRow(each.cluster, one))));
  show(find("#sources"), state.clusters.map(sourceLine));
  show(find("#failed tbody"), state.failed.map(failedRow));
  show(find("#held"), state.held.map(heldGroup));
  find("#failed").hidden = !state.failed.length;
  const part = failed > state.failed.length ? "; these are some, and `bcs-sync failed` lists all" : "";
  find("#failed-count").textContent = failed ? count(failed) + part : none;
  find("#held-count").textContent = held ? count(held) : none;
  plot(state);
}

async function refresh() {
  try {
    render(await call("sync/state"));
  } catch (error) {
    showHealth("Unknown", "bad", [`This page is out of date, since Flower cannot be reached: ${error.message}`]);
  }
}

document.addEventListener("click", ({ target }) => target.dataset.task && trigger(target.dataset));
for (;;) {
  await refresh();
  await sleep(REFRESH_MS);
}
