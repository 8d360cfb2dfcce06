// What the operator can do to a caller. A target is a rule and a caller, named as the API's bodies name them.

const dialog = document.querySelector("dialog");
const dialogForm = dialog.querySelector("form");
/** Counts the dialogs that were opened, so that a slow answer cannot land in a later one. */
let opened = 0;

// Enter, held down on a button, must not go on to confirm the dialog that it opens.
dialog.onkeydown = (event) => {
  if (event.key === "Enter" && event.repeat) event.preventDefault();
};

/** A key is a secret, so it is not shown again. */
function targetInWords({ caller, ip, user, name, key, path }) {
  const who = caller ?? ip ?? (key ? "the key that you gave" : `user ${user ?? name}`);
  return path ? `${who} on ${path}` : who;
}

/** Opens the dialog, and gives a function that tells whether it is still this one. */
function openDialog(title, target, body, buttons) {
  const own = ++opened;
  byId("dialog-title").textContent = title;
  byId("dialog-caller").textContent = targetInWords(target);
  byId("dialog-error").textContent = "";
  byId("dialog-body").replaceChildren(...present([body]));
  byId("dialog-buttons").replaceChildren(...buttons);
  dialogForm.removeAttribute("aria-busy");
  dialog.showModal();
  dialog.querySelector("input")?.select();
  return () => dialog.open && own === opened;
}

let doneTimer;

function announce(text) {
  byId("done").textContent = text;
  clearTimeout(doneTimer);
  doneTimer = setTimeout(() => (byId("done").textContent = ""), 10_000);
}

/** Asks first. `run` takes the fields' values, makes the change, and tells what it did. */
function confirmChange({ title, target, effect, fields, verb, isRisky, run }) {
  const isOpen = openDialog(title, target, [html("p", {}, effect), fields], [
    button("Cancel", () => dialog.close()),
    html("button", { class: isRisky ? "primary risky" : "primary" }, verb),
  ]);
  dialogForm.onsubmit = async (event) => {
    event.preventDefault();
    if (dialogForm.hasAttribute("aria-busy")) return;
    dialogForm.setAttribute("aria-busy", "true");
    byId("dialog-error").textContent = "";
    const values = [...new FormData(dialogForm)].filter(([, value]) => value.trim());
    try {
      announce(await run(Object.fromEntries(values)));
      if (isOpen()) dialog.close();
    } catch (error) {
      if (isOpen()) byId("dialog-error").textContent = error.message;
      else announce(`${verb} failed. ${error.message}`);
    }
    if (isOpen()) dialogForm.removeAttribute("aria-busy");
    refresh();
  };
}

const field = (label, attributes) => html("label", {}, label, html("input", { spellcheck: "false", ...attributes }));
const noteField = () => field("Note, for whoever finds this later (optional)", { name: "note" });

const REFUSALS = {
  exceeded: "the budget is spent",
  banned: "the caller is banned",
  blocked: "the caller is blocked",
  too_costly: "it costs more than the whole budget",
  not_included: "the caller's plan does not include this",
};
const SOURCES = { override: "from an override", last_held_to: "as the caller was last held to", rule: "the rule's own" };

async function peek(target) {
  const waiting = html("p", { class: "quiet" }, "Asking the store…");
  const isOpen = openDialog(`Budget under ${target.rule}`, target, waiting, [button("Close", () => dialog.close())]);
  try {
    const usage = await ask("peek", target);
    if (isOpen()) waiting.replaceWith(html("div", { role: "status" }, usageInWords(usage)));
  } catch (error) {
    if (!isOpen()) return;
    waiting.remove();
    byId("dialog-error").textContent = error.message;
  }
}

function usageInWords({ caller, numbers, limit, spent, remaining, reset, refused, retry_after, note }) {
  const next = refused ? html("span", { class: "bad" }, `Refused: ${REFUSALS[refused] ?? refused}`)
    : numbers === "unknown" ? "Not known"
    : html("span", { class: "good" }, "Admitted");
  const facts = [
    ["Next request", next],
    retry_after != null && ["Retry in", span(retry_after)],
    ["Limit", limit == null ? note : present([number(limit), SOURCES[numbers]]).join(", ")],
    spent != null && ["Spent", number(spent)],
    remaining != null && ["Remaining", number(remaining)],
    spent > 0 && !["blocked", "banned"].includes(refused) && ["Whole again", fullTime(reset)],
    ["Listed as", callerText(caller)],
  ];
  return html("dl", {}, facts.filter(Boolean).map(([name, value]) => [html("dt", {}, name), html("dd", {}, value)]));
}

function reset(target) {
  confirmChange({
    title: `Reset under ${target.rule}?`,
    target,
    effect: "This erases what the caller has spent under the rule, and lifts a ban. It cannot be undone.",
    verb: "Reset",
    isRisky: true,
    async run() {
      const { before } = await ask("reset", target);
      return `Reset ${before.caller}${before.spent == null ? "" : `, who had spent ${number(before.spent)}`}.`;
    },
  });
}

function block(target) {
  const { rule, ...caller } = target;
  const isEveryone = target.caller?.startsWith("global");
  const places = [
    !isEveryone && html("option", { value: "" }, "Under every rule"),
    rule && html("option", { value: rule }, `Only under ${rule}`),
  ];
  confirmChange({
    title: "Block this caller?",
    target,
    effect: isEveryone
      ? "This caller is everyone together. Every request under the rule will get a 429."
      : "Their requests will get a 429 from every server, within a second.",
    fields: [
      field("For how long, such as 15m, 1h or 7d", { name: "for", value: "1h", required: true }),
      html("label", {}, "Where", html("select", { name: "rule" }, places)),
      noteField(),
    ],
    verb: "Block",
    isRisky: true,
    async run(values) {
      const entry = await ask("block", { ...caller, ...values });
      return `Blocked ${entry.caller} until ${fullTime(entry.until)}.`;
    },
  });
}

function override(target) {
  const rule = ruleNamed(target.rule);
  const usual = rule ? ` The rule's own limit is ${limitInWords(rule.calls.value, rule)}.` : "";
  const digits = { pattern: " *[0-9]+ *", title: "A whole number", inputmode: "numeric" };
  confirmChange({
    title: `Override under ${target.rule}`,
    target,
    effect: `This outranks the rule and the caller's plan, and keeps what was spent.${usual}`,
    fields: [
      field("Calls: a number, or unlimited", { name: "calls", required: true, autocapitalize: "off" }),
      ["TokenBucket", "Hybrid"].includes(rule?.algorithm.value) && field("Burst (optional)", { name: "burst", ...digits }),
      field("For how long, such as 1h or 7d (optional)", { name: "for", placeholder: "Until restored" }),
      noteField(),
    ],
    verb: "Override",
    async run({ calls, burst, ...values }) {
      const quota = { calls: calls.trim(), burst: burst && Number(burst) };
      const entry = await ask("override", { ...target, ...values, quota });
      return `The limit of ${entry.caller} is now ${quotaInWords(entry.quota, rule)}.`;
    },
  });
}

function unblock(target) {
  confirmChange({
    title: "Lift this block?",
    target,
    effect: "The usual limits will apply to the caller again.",
    verb: "Unblock",
    async run() {
      const { removed } = await ask("unblock", { caller: target.caller, rule: target.rule ?? undefined });
      return removed ? `Unblocked ${target.caller}.` : "That block had already ended.";
    },
  });
}

function restore(target) {
  confirmChange({
    title: `Remove the override under ${target.rule}?`,
    target,
    effect: "The caller's usual limit will apply again. What was spent is kept.",
    verb: "Restore",
    async run() {
      const { removed } = await ask("restore", target);
      return removed ? `Restored the usual limit of ${target.caller}.` : "That override had already ended.";
    },
  });
}

