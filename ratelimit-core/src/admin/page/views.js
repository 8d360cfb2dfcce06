// Draws each part of the page from what the server last said.

/** For each route, its latest answer, and the error of the latest try if that failed. */
const answers = {};
const errors = {};

const FEW_REFUSED = 10;
const MANY_REFUSED = 100;
/** What the operator has chosen to see. `cursors` leads from the first page of entries to the one shown. */
const view = { refusedShown: FEW_REFUSED, cursors: [] };

const ruleNamed = (name) => answers.rules?.find((rule) => rule.name === name);
/** The server's time, since the operator's clock may be wrong. */
const serverNow = () => answers.traffic?.now ?? Date.now() / 1000;
const isAlone = (answer) => answer?.counted_by === "this instance";
const whoseFigures = (answer) => (isAlone(answer) ? "this instance only" : "all servers");

const tag = (tone, text) => html("span", { class: `tag ${tone}` }, text);
const empty = (text) => html("p", { class: "empty" }, text);
const button = (text, onclick, attributes = {}) => html("button", { type: "button", onclick, ...attributes }, text);

function failure(route) {
  const rest = answers[route] ? " What is shown may be out of date." : "";
  return errors[route] && html("p", { class: "error", "data-key": "error" }, errors[route].message, rest);
}

function draw() {
  drawState();
  drawHealth();
  drawRefused();
  drawEntries();
  drawRules();
  show(lookUp.elements.rule, (answers.rules ?? []).map(({ name }) => html("option", { value: name, "data-key": name }, name)));
}

function drawState() {
  const { health, refused, traffic } = answers;
  const [tone, state] = errors.health ? ["bad", "No answer"]
    : !health.enabled ? ["bad", "Not enforcing"]
    : health.degraded ? ["warn", "Degraded"]
    : ["good", "Healthy"];
  show(byId("state"), tag(tone, state));
  document.title = tone === "good" ? "Rate limits" : `${state} · Rate limits`;

  const notice = (tone, text) => html("p", { class: `notice ${tone}` }, text);
  const nodes = health?.nodes ?? [];
  show(byId("notices"),
    errors.health && notice("bad", `${errors.health.message} What is shown may be out of date.`),
    health?.enabled === false && notice("bad", "The limiter is switched off by its enabled option, so nothing is limited."),
    health?.degraded && notice("warn", "The store is not answering, so each rule's on_error decides."),
    [refused, traffic].some(isAlone) && notice("warn", "The fleet's figures cannot be read. These are for this instance only."),
    nodes.map((node) => node.warning && notice("warn", `${node.address}: ${node.warning}`)),
    health?.warnings.map((warning) => notice("warn", warning)));
}

function drawHealth() {
  const { health, traffic } = answers;
  const tile = (name, figure, tone, ...details) => html("div", {},
    html("dt", {}, name),
    html("dd", { class: `figure ${tone}` }, figure),
    present(details).map((detail) => html("dd", { class: "quiet" }, detail)));

  const nodes = health?.nodes ?? [];
  const unwell = nodes.filter((node) => node.state !== "up");
  const up = nodes.length > 1 ? `${nodes.length - unwell.length} of ${nodes.length} up` : unwell.length ? "Down" : "Up";
  const aboutNode = ({ address, state, latency_ms, last_error }) => state === "up"
    ? present([address, latency_ms != null && `${latency_ms.toFixed(1)}ms`]).join(" · ")
    : `${address} is ${state}: ${last_error ?? "no cause is known"}`;

  const minutes = traffic?.rules.flatMap((rule) => rule.minutes) ?? [];
  const figure = (series) => (traffic ? number(total(minutes, series)) : "Unknown");
  const others = traffic?.servers.filter((server) => !server.is_this) ?? [];
  const aboutServers = isAlone(traffic) ? "when the store last answered"
    : others.length ? `all heard from within ${span(Math.max(1, ...others.map((server) => server.seconds_ago)))}`
    : "only this one";

  show(byId("health"),
    tile("Store", nodes.length && !errors.health ? up : "Unknown", unwell.length ? "bad" : "",
      (unwell.length ? unwell : nodes).map(aboutNode),
      health?.unwritten_usage > 0 && `${amount(health.unwritten_usage, "unit")} to be written back`),
    tile("Servers", traffic && !isAlone(traffic) ? others.length + 1 : health?.instances ?? "Unknown", "", traffic && aboutServers),
    tile("Admitted, last hour", figure("admitted"), "", "summed over all rules"),
    tile("Refused, last hour", figure("refused"), "", "summed over all rules"));
}

/** Each column is a title and a class. Each row has a key, its caller, the other cells, and buttons. */
function table(columns, rows) {
  const head = columns.map(([title, kind]) => html("th", { scope: "col", class: kind }, title));
  const row = ({ key, caller, cells, buttons }) => html("tr", { "data-key": JSON.stringify(key) },
    html("th", { scope: "row" }, caller),
    cells.map((cell, index) => html("td", { "data-label": columns[index][0], class: columns[index][1] }, cell)),
    html("td", { class: "actions" }, buttons));
  return html("table", { "data-key": "table" },
    html("thead", {}, html("tr", {}, html("th", { scope: "col" }, "Caller"), head,
      html("th", { scope: "col" }, html("span", { class: "unseen" }, "Actions")))),
    html("tbody", {}, rows.map(row)));
}

const callerText = (caller) => html("span", { class: "caller" }, caller);

function rowButton(text, target, action, kind) {
  const label = `${text} ${target.caller}${target.rule ? ` under ${target.rule}` : ""}`;
  return button(text, () => action(target), { "aria-label": label, class: kind });
}

/** A tag for what has been done about this caller, as far as the page of entries that is shown tells. */
function treatment(rule, caller) {
  const own = answers.overrides?.entries.filter((entry) => entry.caller === caller && (entry.rule ?? rule) === rule);
  if (own?.some((entry) => entry.kind === "block")) return [" ", tag("bad", "blocked")];
  return own?.length > 0 && [" ", tag("good", "override")];
}

function drawRefused() {
  const callers = answers.refused?.callers;
  const row = ({ rule, caller, shadow, refusals, seconds_ago }) => ({
    key: [rule, caller],
    caller: [callerText(caller), shadow && [" ", tag("warn", "shadow")], treatment(rule, caller)],
    cells: [rule, number(refusals), `${span(seconds_ago)} ago`],
    buttons: [
      rowButton("Peek", { rule, caller }, peek),
      rowButton("Reset", { rule, caller }, reset),
      rowButton("Override", { rule, caller }, override),
      rowButton("Block", { rule, caller }, block, "risky"),
    ],
  });
  const isShort = view.refusedShown === FEW_REFUSED;
  const toggle = () => {
    view.refusedShown = isShort ? MANY_REFUSED : FEW_REFUSED;
    drawRefused();
  };
  show(byId("refused-about"), callers && `last ten minutes, ${whoseFigures(answers.refused)}`);
  show(byId("refused"),
    failure("refused"),
    callers?.length === 0 && empty("Nobody has been refused in the last ten minutes."),
    callers?.length > 0 && table([["Rule"], ["Refusals", "count"], ["Latest", "time"]], callers.slice(0, view.refusedShown).map(row)),
    callers?.length > FEW_REFUSED &&
      html("div", { class: "more", "data-key": "more" }, button(isShort ? `Show the top ${callers.length}` : "Show fewer", toggle)));
}

function drawEntries() {
  const { entries, total, next } = answers.overrides ?? {};
  const row = (entry) => {
    const { kind, caller, rule, quota, until, created, note } = entry;
    return {
      key: [kind, rule, caller],
      caller: [callerText(caller), note && html("p", { class: "note", dir: "auto" }, note)],
      cells: [
        kind === "block" ? tag("bad", "blocked") : tag("good", quotaInWords(quota, ruleNamed(rule))),
        rule ?? "every rule",
        html("span", { title: `Made ${fullTime(created)}${until ? `, ends ${fullTime(until)}` : ""}` },
          until ? `in ${span(until - serverNow())}` : "never"),
      ],
      buttons: kind === "block"
        ? rowButton("Unblock", { rule, caller }, unblock)
        : [rowButton("Peek", { rule, caller }, peek), rowButton("Restore", { rule, caller }, restore)],
    };
  };
  const turnTo = (cursors) => () => {
    view.cursors = cursors;
    refresh();
  };
  const hasEarlier = view.cursors.length > 0;
  show(byId("entries-about"), total > 0 && `${number(total)} in force`);
  show(byId("entries"),
    failure("overrides"),
    entries?.length === 0 && empty(hasEarlier ? "There are no more." : "No caller is blocked, and none has an override."),
    entries?.length > 0 && table([["Limit", "time"], ["Rule"], ["Ends", "time"]], entries.map(row)),
    (hasEarlier || next) && html("div", { class: "more buttons", "data-key": "more" },
      hasEarlier && button("Previous page", turnTo(view.cursors.slice(0, -1)), { "data-key": "previous" }),
      next && button("Next page", turnTo([...view.cursors, next]), { "data-key": "next" })));
}

function drawRules() {
  const { rules, traffic } = answers;
  const minutes = new Map(traffic?.rules.map(({ rule, minutes }) => [rule, minutes]));
  const filter = byId("filter").value.trim().toLowerCase();
  const chosen = rules?.filter((rule) => rule.name.toLowerCase().includes(filter));
  const card = (rule) => html("article", { "data-key": `rule ${rule.name}` },
    html("div", { class: "title" },
      html("h3", {}, rule.name, rule.shadow.value && [" ", tag("warn", "shadow")]),
      html("p", { title: `calls from ${rule.calls.from}, period from ${rule.period.from}` },
        html("b", {}, limitInWords(rule.calls.value, rule)), ` ${SCOPES[rule.scope.value]}`)),
    html("ul", { class: "values" }, otherValues(rule)),
    traffic && chart(minutes.get(rule.name) ?? [], traffic.now));
  show(byId("rules-about"), traffic && `last hour, ${whoseFigures(traffic)}`);
  show(byId("rules"),
    failure("rules") || failure("traffic"),
    chosen?.length === 0 && empty(rules.length ? "No rule's name has that in it." : "The app declares no rules."),
    chosen?.map(card));
}

/** The values that a rule's title leaves out, by their names in the config. Those that do nothing are left out here too. */
function otherValues(rule) {
  const item = (name, value, from) => html("li", { title: from && `from ${from}` }, `${name} `, html("b", {}, String(value)));
  const fields = [
    "algorithm", "burst", "anchor", rule.scope.value === "PerUser" && "claim", rule.per_path.value && "per_path",
    rule.cost.value !== 1 && "cost", "count", "ban", "wait", "on_error",
  ];
  return [
    present(fields).filter((name) => rule[name]).map((name) => item(name, rule[name].value, rule[name].from)),
    Object.entries(rule.tiers).map(([tier, quota]) => item(`tier ${tier}`, quotaInWords(quota, rule))),
    rule.hooks.map((hook) => item("hook", hook)),
  ];
}

