// A reviewer's way through one queue. An item is one question about one task.

/** List a queue's items. Those of one task follow each other. */
function itemsOf(tasks, questions) {
  return tasks.flatMap((task) =>
    task.questions.map(({ question: position = 0, label, ...asked }) => {
      const question = questions[position];
      const ours = question.classes.find(({ index }) => index === label);
      return { ...asked, id: idOf(cellOf(task), cellOf(question)), task, question, ours };
    }),
  );
}

const auditLabel = (item, decisions) => decisions.get("audit", item.id).label ?? item.audited;

/**
 * Give the audited items that Check has passed over, with their labels. The download lists
 * them, since the command must know which audited tasks were also among the uncertain ones:
 * taken as a sample of the rest, they would lower its estimate of the accuracy.
 */
function auditedOnTheWay(items, decisions) {
  const isChecked = ({ id }) => decisions.get("check", id).label;
  return items
    .slice(0, items.findLastIndex(isChecked) + 1)
    .filter((item) => !isChecked(item) && auditLabel(item, decisions))
    .map((item) => [item.id, auditLabel(item, decisions)]);
}

class Queue {
  #decisions;
  #isRevisiting = false;

  constructor(name, items, decisions) {
    this.name = name;
    this.#decisions = decisions;
    // Check does not ask what the audit has answered.
    const isAsked = (item) => name === "audit" || !auditLabel(item, decisions) || this.decision(item).label;
    this.items = items.filter((item) => !item.audited && isAsked(item));
    this.#advance();
  }

  /** The item on show; undefined at the end. */
  get item() {
    return this.items[this.position];
  }

  decision(item) {
    return this.#decisions.get(this.name, item.id);
  }

  count(field) {
    return this.items.filter((item) => this.decision(item)[field]).length;
  }

  /** Give the items that were decided, the latest last. */
  decided() {
    return this.#byTime().filter((item) => this.decision(item).label);
  }

  /** Give the item that Undo goes back to, if any. */
  lastStep() {
    return this.#byTime().at(-1);
  }

  /**
   * Count the open items that come before a decided one, as those of a later week do.
   * The first `nPassed` come before one that is in the run's files.
   */
  countGaps(nPassed) {
    const lastPlace = this.#decisions.lastPlace(this.name);
    const passed = this.items.filter(({ place }, position) => position < nPassed || place < lastPlace);
    return passed.map((item) => this.decision(item)).filter((one) => !one.label && !one.isSkipped).length;
  }

  decide(label) {
    this.#decisions.push(this.name, this.item.id, { label });
    this.#advance();
  }

  /** Pass over an item. One that was decided keeps its label. */
  skip() {
    if (this.decision(this.item).label) {
      this.position += 1;
    } else {
      this.#decisions.push(this.name, this.item.id, { isSkipped: true });
      this.#advance();
    }
  }

  /** Give the items of the task on show. */
  siblings() {
    return this.items.filter(({ task }) => task === this.item?.task);
  }

  goTo(item) {
    this.position = this.items.indexOf(item);
  }

  back() {
    this.position -= 1;
  }

  undo() {
    this.goTo(this.lastStep());
    this.#decisions.pop(this.name, this.item.id);
  }

  revisitSkipped() {
    this.#isRevisiting = true;
    this.position = -1;
    this.#advance();
  }

  #byTime() {
    const timed = this.items.map((item) => [this.decision(item).time, item]).filter(([time]) => time);
    return timed.sort(([a], [b]) => a - b).map(([, item]) => item);
  }

  /** Go to the first open item, so that the decided ones are always the queue's start. */
  #advance() {
    const next = this.items.findIndex((item, position) => {
      const { label, isSkipped } = this.decision(item);
      return !label && (!isSkipped || (this.#isRevisiting && position > this.position));
    });
    this.#isRevisiting &&= next >= 0;
    this.position = next >= 0 ? next : this.items.length;
  }
}
