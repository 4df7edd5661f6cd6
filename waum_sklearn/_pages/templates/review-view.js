// What is on the screen, and what clicks and keys do. Users' text goes in as textContent.

const FLAGS = { check: "--gold", audit: "--audit" };
const N_CLASSES_WITHOUT_SEARCH = 12;
const N_CLASSES_LISTED = 40;
const N_TASKS_PER_GOAL = 100;
const N_RECENT = 20;
const STORAGE_DELAY_MS = 100;

const $ = (id) => document.getElementById(id);
const data = JSON.parse($("data").textContent);
const questions = data.questions.map(arrange);
const items = { check: itemsOf(data.check.tasks, questions), audit: itemsOf(data.audit.tasks, questions) };
// On a busy machine, Chromium may give a file that asks at once an empty storage, which keeps
// nothing. The wait blocks, so that no key is pressed on a page that is not ready.
for (const end = performance.now() + STORAGE_DELAY_MS; performance.now() < end; );
const decisions = new Decisions(data, items);
const openQueue = (name) => new Queue(name, items[name], decisions);
let queue = openQueue(location.hash === "#audit" ? "audit" : "check");
let drawnTask;
let typed = ""; // the start of a key of several signs, such as the 1 of 10

const hasQuestions = Boolean(questions[0].name);
const UNIT = hasQuestions ? "question" : "task"; // of the counts
const where = ({ task, question }) => `task ${task.name}${hasQuestions ? `, ${question.name}` : ""}`;
const question = () => queue.item?.question ?? questions[0];
const areMany = () => question().classes.length > N_CLASSES_WITHOUT_SEARCH;
const fileName = (name) => `${FILES[name]}-${data.project.name}-${data.project.id}.csv`;
const number = (n) => n.toLocaleString("en");
const percent = (share) => `${Math.min(Math.round(100 * share), 99)}%`;
const counted = (n, noun) => `${number(n)} ${noun}${n === 1 ? "" : "s"}`;

/** Fill an element, or hide it if there is nothing to say. */
function say(id, text) {
  $(id).textContent = text || "";
  $(id).hidden = !text;
}

function element(tag, className, text) {
  return Object.assign(document.createElement(tag), { className, textContent: text });
}

/** Give a long_name in parts, so that it wraps between its words. */
const wrapping = (name) => name.split(/(?<=[_./])/).flatMap((part) => [part, element("wbr", "", "")]);

// Drawing

function draw() {
  $("work").hidden = !queue.item;
  $("end").hidden = Boolean(queue.item);
  $("search").value = typed = "";
  $("questions").hidden = !queue.item || !hasQuestions;
  if (queue.item) {
    // A long text stays where the reviewer has scrolled it, through all its questions.
    if (queue.item.task !== drawnTask) drawTask((drawnTask = queue.item.task));
    if (hasQuestions) $("questions").replaceChildren(...queue.siblings().map(questionButton));
    drawQuestion(queue.item);
    drawClasses();
  }
  drawProgress();
  $(!queue.item ? "end" : question().hasKeys ? "task" : "search").focus({ preventScroll: true });
  if ($("task").getBoundingClientRect().top < 0) $("task").scrollIntoView();
}

function drawTask({ name, text, nCut, image }) {
  const isBare = !text && !image;
  $("task").classList.toggle("bare", isBare);
  $("task-id").textContent = name;
  $("image").hidden = !image;
  if (image) $("image").src = image;
  say("text", text);
  $("text").classList.toggle("long", text?.length > 400);
  $("task").scrollTop = 0;
  const cut = nCut && `The text goes on for ${counted(nCut, "more character")}.`;
  say("remark", isBare ? "This task has no text or image here. Look it up by its id." : cut);
}

/** Give one of the task's questions, with the reviewer's choice or else our label. */
function questionButton(item) {
  const { label, isSkipped } = queue.decision(item);
  const chosen = item.question.classes.find((one) => cellOf(one) === label)?.name ?? label;
  const ours = item.ours && `${item.ours.name} (${percent(item.confidence)})`;
  const state = label ? `✓ ${chosen}` : isSkipped ? "skipped" : (ours ?? "open");
  const button = element("button", label ? "decided" : "", "");
  button.append(element("bdi", "", item.question.name), element("small", "", state));
  Object.assign(button, { title: item.question.name, ariaCurrent: item === queue.item });
  button.onclick = move(() => queue.goTo(item));
  return button;
}

function drawQuestion({ question: { name, classes, hasKeys }, ours, confidence, pruned }) {
  say("question", name);
  $("pruned").hidden = !pruned;
  $("confirm").hidden = !ours;
  $("label").replaceChildren(...wrapping(ours?.name ?? ""));
  say("confidence", ours && `Our label, ${percent(confidence)} by the model's own estimate`);
  const longest = Math.max(...classes.map(({ name }) => name.length));
  $("classes").style.setProperty("--longest", `${Math.min(longest, 30)}ch`);
  $("search").hidden = hasKeys && !areMany();
  $("search").placeholder = `Search ${number(classes.length)} classes${hasKeys ? " (press /)" : ""}`;
  $("work").classList.toggle("many", areMany() && hasKeys);
  // A letter that a class or the search takes is no shortcut.
  const isFree = (letter) => hasKeys && !classes.some(({ key }) => key === letter);
  $("skip").lastChild.textContent = isFree("s") ? "S" : "→";
  $("undo").lastChild.textContent = isFree("u") ? "U" : "Ctrl Z";
}

/** Give the classes to offer. Among many, our label and those with votes lead. */
function offered() {
  const { question: { classes, isScale }, votes, ours } = queue.item;
  if ($("search").value.trim()) return search(classes, $("search").value);
  if (typed) return classes.filter(({ key }) => key.startsWith(typed));
  if (!areMany() || !votes || (isScale && classes.length <= N_CLASSES_LISTED)) return classes;
  const weight = (one) => (one === ours ? Number.MAX_VALUE : (votes[one.index] ?? 0));
  return [...classes].sort((a, b) => weight(b) - weight(a));
}

function drawClasses() {
  const found = offered();
  $("classes").replaceChildren(...found.slice(0, N_CLASSES_LISTED).map(classButton));
  $("classes").classList.toggle("found", Boolean(typed || $("search").value.trim()));
  $("classes").scrollTop = 0;
  const nMore = found.length - N_CLASSES_LISTED;
  say("more-classes", found.length ? nMore > 0 && `Type to find ${number(nMore)} more.` : "No class matches.");
}

function classButton(one) {
  const { votes = {}, ours } = queue.item;
  const button = element("button", one === ours ? "ours" : "", "");
  if (one.key) {
    const key = element("kbd", "", one.key.toUpperCase());
    key.ariaHidden = true;
    button.ariaKeyShortcuts = one.key;
    button.append(key);
  }
  button.appendChild(element("bdi", "", "")).append(...wrapping(one.name));
  if (queue.decision(queue.item).label === cellOf(one)) button.append(element("span", "tag", "Your choice"));
  if (votes[one.index]) {
    const total = Object.values(votes).reduce((a, b) => a + b);
    button.style.setProperty("--share", `${(100 * votes[one.index]) / total}%`);
    button.append(element("small", "", counted(votes[one.index], "vote")));
  }
  button.onclick = () => choose(one);
  return button;
}

function drawProgress() {
  // Earlier runs' decisions count too, though their tasks have left the queue.
  const [nDecided, nSkipped] = [decisions.nLabelled(queue.name), queue.count("isSkipped")];
  const nHere = queue.items.length;
  const nTasks = nDecided + nHere - queue.count("label");
  say("count", `${number(nDecided)} of ${number(nTasks)} decided${nSkipped ? `, ${number(nSkipped)} skipped` : ""}`);
  drawGoal(nDecided, nTasks);
  drawYield();
  $("back").disabled = queue.position === 0;
  $("undo").disabled = !queue.lastStep();
  $("skip").disabled = !queue.item;
  $("revisit").hidden = !nSkipped;
  say("end-title", nHere ? "That was the last task here" : "Nothing is left to review here");
  say("end-text", `Download ${fileName(queue.name)} below, and run the command again with it.`);
  const { nOpen } = data[queue.name];
  const nShown = items[queue.name].filter(({ audited }) => !audited).length;
  say("cap", nOpen > nShown &&
    `To stay small, this queue holds the first ${number(nShown)} of ${counted(nOpen, `open ${UNIT}`)}. ` +
    "A run with your download brings the next ones.");
  drawAuditWarnings(nSkipped);
  drawSetAside();
  Object.keys(FILES).forEach(drawQueueState);
  $("no-storage").hidden = !decisions.isVolatile;
}

/** Few reviewers finish a queue, so the bar fills up to the next round number. */
function drawGoal(nDecided, nTasks) {
  const step = N_TASKS_PER_GOAL * questions.length;
  const start = step * Math.floor(Math.min(nDecided, nTasks - 1) / step);
  const goal = Math.min(start + step, nTasks);
  say("goal", goal > nDecided && `${number(goal - nDecided)} more to reach ${number(goal)}`);
  Object.assign($("progress"), { max: goal - start, value: nTasks && nDecided - start });
}

/** Say whether Check still finds errors. An audit must not stop on what it finds. */
function drawYield() {
  const recent = queue.name === "check" ? queue.decided().slice(-N_RECENT) : [];
  const isCorrected = (item) => queue.decision(item).label !== cellOf(item.ours);
  say("yield", recent.length < N_RECENT
    ? "Confirm ours, or choose the right one."
    : `You corrected ${recent.filter(isCorrected).length} of the last ${N_RECENT}.`);
}

function drawAuditWarnings(nSkipped) {
  const isAudit = queue.name === "audit";
  say("skips", isAudit && nSkipped &&
    `You skipped ${counted(nSkipped, UNIT)}. Hard tasks are where labels go wrong, so leaving ` +
    "them out flatters the accuracy. Give your best guess if you can.");
  const nGaps = openQueue("audit").countGaps(data.audit.nPassed);
  say("gap", nGaps &&
    `The audit has ${counted(nGaps, `open ${UNIT}`)} ahead of some that you decided, as happens when tasks ` +
    "are added. They come first. Until they are decided, its download is not a random sample of all the tasks.");
}

/** Show the decisions that this browser holds and does not count, so that none is lost unseen. */
function drawSetAside() {
  const [offer] = decisions.offers;
  $("offer").hidden = !offer;
  say("offer-text", offer &&
    `This browser holds ${counted(offer.nLabelled, "decision")} ` +
    (offer.isProject
      ? `of the project ${offer.name}, not yet downloaded.`
      : "from an earlier version of this page, about answers that differ a little from these."));
  const nDeleted = decisions.deleted(queue.name).length;
  $("deleted").hidden = !nDeleted;
  say("deleted-text", `Left out: ${counted(nDeleted, "decision")} that you deleted from the ${FLAGS[queue.name]} file.`);
}

function drawQueueState(name) {
  const [nLabelled, nUnsaved] = [decisions.nLabelled(name), decisions.unsaved(name).length];
  $(`open-${name}`).ariaCurrent = name === queue.name;
  $(`about-${name}`).hidden = name !== queue.name;
  const tooLarge = data[name].tooLarge.join(", ");
  say(`partial-${name}`, tooLarge &&
    `Too large for the download to repeat: ${tooLarge}. Keep that, and pass the download as one more ${FLAGS[name]}.`);
  $(`download-${name}`).disabled = !nLabelled && !nUnsaved;
  $(`download-${name}`).lastChild.hidden = name !== queue.name;
  $(`download-${name}`).parentNode.classList.toggle("unsaved", nUnsaved > 0);
  const state = nUnsaved ? `${number(nUnsaved)} not downloaded` : "all downloaded";
  say(`saved-${name}`, nLabelled || nUnsaved ? `${number(nLabelled)} decided, ${state}.` : "No decisions yet.");
}

// Acting

function report(text) {
  $("status").textContent = text;
}

function choose(one) {
  const { ours } = queue.item;
  const verb = !ours ? "Chose" : ours === one ? "Confirmed" : "Corrected to";
  report(`${verb} “${one.name}” for ${where(queue.item)}.`);
  queue.decide(cellOf(one));
  draw();
}

/** Take one more sign of a class's key. A key that begins another waits for Enter. */
function type(sign) {
  const found = question().classes.filter(({ key }) => key.startsWith(typed + sign));
  if (found.length === 1 && found[0].key === typed + sign) return choose(found[0]);
  if (!found.length) return report(`No class has the key ${typed + sign}. Esc starts again.`);
  typed += sign;
  report(`Enter takes “${found[0].name}”, or type on.`);
  drawClasses();
}

function download(name) {
  const text = decisions.save(name, name === "check" ? auditedOnTheWay(items.check, decisions) : []);
  const url = URL.createObjectURL(new Blob([text], { type: "text/csv" }));
  Object.assign(document.createElement("a"), { href: url, download: fileName(name) }).click();
  report(`Downloaded ${fileName(name)}. If your browser numbers its copies, pass the newest.`);
  draw();
}

function move(step) {
  return () => {
    report(step() ?? "");
    draw();
  };
}

/** Change the decisions from outside the queue, which then starts afresh. */
function change(step) {
  return move(() => {
    step();
    queue = openQueue(queue.name);
  });
}

$("take").onclick = change(() => decisions.answerOffer(true));
$("leave").onclick = change(() => decisions.answerOffer(false));
$("restore").onclick = change(() => decisions.restore(queue.name));
$("confirm").onclick = () => choose(queue.item.ours);
$("back").onclick = move(() => queue.back());
$("revisit").onclick = move(() => queue.revisitSkipped());
$("undo").onclick = move(() => {
  queue.undo();
  return `Undid the last step, on ${where(queue.item)}.`;
});
$("skip").onclick = move(() => {
  const { item } = queue;
  queue.skip();
  return `${queue.decision(item).label ? "Kept your choice for" : "Skipped"} ${where(item)}.`;
});
$("copy").onclick = () => {
  getSelection().selectAllChildren($("task-id"));
  navigator.clipboard?.writeText(queue.item.task.name).then(
    () => report("Copied the id."),
    () => report("The id is selected. Copy it with Ctrl+C."),
  );
  $(question().hasKeys ? "task" : "search").focus();
};
$("search").oninput = drawClasses;
for (const name of Object.keys(FILES)) {
  $(`download-${name}`).onclick = () => download(name);
  $(`open-${name}`).onclick = move(() => {
    queue = openQueue(name);
    location.replace(`#${name}`); // A reload then opens the same queue.
  });
}

/** Give the sign of a class's key that an event types, if any. */
function signFor({ key, code, target, ctrlKey, metaKey, altKey, shiftKey }) {
  if (!queue.item || target === $("search") || ctrlKey || metaKey || altKey) return null;
  // On some keyboards, such as the French, the row of digits types other signs.
  const sign = /^Digit\d$/.test(code) && !shiftKey ? code.at(-1) : key.toLowerCase();
  const isOurs = typed ? /^[\d.]$/.test(sign) : question().classes.some((one) => one.key?.[0] === sign);
  return isOurs ? sign : null;
}

/** Give the button that a key presses, if any. */
function buttonFor({ key, target, ctrlKey, metaKey, altKey, shiftKey }) {
  const isTyping = target === $("search");
  const hasQuery = Boolean($("search").value.trim());
  const isCommand = (ctrlKey || metaKey) && !altKey && !shiftKey;
  if (isCommand && key === "s") return $(`download-${queue.name}`);
  if (isTyping && hasQuery) return key === "Enter" ? $("classes").firstChild : null;
  if (isCommand && key === "z") return $("undo");
  if (ctrlKey || metaKey || altKey) return null;
  if (key === "Enter") return target.matches("button") ? null : typed ? $("classes").firstChild : $("confirm");
  if (key === "ArrowLeft") return $("back");
  if (key === "ArrowRight") return $("skip");
  if (isTyping || !question().hasKeys) return null;
  return { s: $("skip"), u: $("undo") }[key.toLowerCase()];
}

/** Give the element that a key moves the focus to, if any. */
function focusFor({ key, target }) {
  if (key === "/" && target !== $("search")) return $("search");
  const list = [$("search"), ...$("classes").children];
  const step = { ArrowDown: 1, ArrowUp: -1 }[key];
  return step && list.includes(target) ? list[list.indexOf(target) + step] : null;
}

const isShown = (node) => Boolean(node?.offsetParent);

addEventListener("keydown", (event) => {
  if (event.isComposing) return;
  const [sign, next, button] = [signFor(event), focusFor(event), buttonFor(event)];
  if (event.key === "Escape" || (typed && event.key === "Backspace")) {
    report("");
    draw();
  } else if (sign) {
    event.preventDefault();
    if (!event.repeat) type(sign); // A held key must not decide tasks unseen.
  } else if (event.target === $("search") && /^Page(Up|Down)$/.test(event.key)) {
    event.preventDefault(); // The search keeps the focus, so a long text would never scroll.
    $("task").scrollTop += $("task").clientHeight * (event.key === "PageUp" ? -0.8 : 0.8);
  } else if (isShown(next)) {
    event.preventDefault();
    next.focus();
  } else if (isShown(button)) {
    event.preventDefault();
    if (!event.repeat) button.click();
  } else if (!question().hasKeys && /^\S$/u.test(event.key) && !event.ctrlKey && !event.metaKey) {
    $("search").focus(); // The letter then lands there.
  }
});

// The second half of a double click must not decide a task unseen.
$("choice").addEventListener("click", (event) => event.detail > 1 && event.stopPropagation(), true);

addEventListener("storage", ({ key }) => {
  decisions.read(key);
  drawProgress();
});

addEventListener("beforeunload", (event) => {
  const wouldBeLost = (name) => decisions.isVolatile && decisions.unsaved(name).length > 0;
  if (Object.keys(FILES).some(wouldBeLost)) event.preventDefault();
});

draw();
