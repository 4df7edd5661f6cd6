// A project's decisions: those in the files that the run was given, and those in the
// browser's storage. Tasks and labels are their cells in a file.
//
// Each question about a task has a record of its own in the storage, so that two tabs never
// write over each other's work. A record has
// - `steps`, each with a `label` or `isSkipped`, and a `time`. The last one counts;
// - the `time` of its last change, be that an undo or a download;
// - the label that was last `saved` in a download, and `savedAt`, the time of that download;
// - its task's `hashes`, and its `place` in the audit's order.

const FILES = { check: "reviewed", audit: "audit" };

const prefixOf = (project) => `waum-review-3/${project}/`;

/** Give a task or a class as it is written in a file. */
const cellOf = (named) => named.cell ?? named.name;

const idOf = (task, question = "") => JSON.stringify([task, question]);

/** Give the storage's items under a prefix, each as the rest of its key and its value. */
function stored(prefix) {
  const keys = Object.keys(localStorage).filter((key) => key.startsWith(prefix));
  return keys.map((key) => [key.slice(prefix.length), JSON.parse(localStorage.getItem(key))]);
}

/** Give a project's records, each as its queue, its id and itself. */
function recordsOf(project) {
  return Object.keys(FILES).flatMap((queue) =>
    stored(`${prefixOf(project)}${queue}/`).map(([id, record]) => [queue, id, record]),
  );
}

class Decisions {
  /** Whether the storage has refused a decision, which then lives only in this tab. */
  isVolatile = false;
  /** Decisions that may be about this data set, which only the reviewer can tell. */
  offers = [];

  #project;
  #prefix;
  #run;
  #renamed;
  #time = 0;
  #own = { check: new Map(), audit: new Map() };
  #rows = {}; // of the files
  #items = {}; // of this page
  #passedUpTo = {}; // the time of the latest download of this browser among the files

  constructor(data, items) {
    this.#project = data.project.id;
    this.#prefix = prefixOf(this.#project);
    this.#run = `${data.run} ${document.lastModified}`;
    this.#renamed = new Map(data.renamed);
    for (const queue of Object.keys(FILES)) {
      const rowsOf = ({ labels, time }) => labels.map(([task, label, question]) => [idOf(task, question), { label, time }]);
      this.#rows[queue] = new Map(data[queue].files.flatMap(rowsOf));
      this.#items[queue] = new Map(items[queue].map((item) => [item.id, item]));
    }
    try {
      for (const queue of Object.keys(FILES)) this.#passedUpTo[queue] = this.#lastDownload(queue, data[queue].files);
      for (const record of recordsOf(this.#project)) this.#take(...record);
      this.#findOthers(data.project);
    } catch {
      this.isVolatile = true;
    }
  }

  /** Take in an item of the storage that another tab has written. */
  read(key) {
    for (const queue of Object.keys(FILES)) {
      const prefix = `${this.#prefix}${queue}/`;
      const record = key?.startsWith(prefix) && JSON.parse(localStorage.getItem(key));
      if (record) this.#take(queue, key.slice(prefix.length), record);
    }
  }

  /** Give what counts for an item. The files are the truth, apart from later decisions. */
  get(queue, id) {
    const [own, row] = [this.#own[queue].get(id), this.#rows[queue].get(id)];
    const step = own?.steps.at(-1) ?? {};
    if (row) {
      const isLater = own?.time > row.time && (step.label || own.savedAt > row.time);
      const stands = step.label !== row.label && (isLater || own?.saved === row.label);
      if (!stands) return { label: row.label, saved: row.label };
    } else if (step.label && step.label === own.saved && own.savedAt <= this.#passedUpTo[queue]) {
      return { isDeleted: true };
    }
    // An audit needs its skipped tasks, so each new run asks them again.
    const hasLapsed = step.isSkipped && queue === "audit" && step.run !== this.#run;
    return { ...(hasLapsed ? {} : step), saved: own?.saved, isOwn: Boolean(own) };
  }

  push(queue, id, step) {
    const before = this.get(queue, id).isOwn ? this.#own[queue].get(id) : { steps: [] };
    const { task, place } = this.#items[queue].get(id);
    const time = this.#now();
    const steps = [...before.steps, { ...step, time, run: this.#run }];
    this.#write(queue, id, { ...before, steps, time, hashes: task.hashes, place });
  }

  pop(queue, id) {
    const before = this.#own[queue].get(id);
    this.#write(queue, id, { ...before, steps: before.steps.slice(0, -1), time: this.#now() });
  }

  /** Give how far along the order the labels given in this browser go. */
  lastPlace(queue) {
    const places = this.#ids(queue, ({ label }) => label).map((id) => this.#own[queue].get(id).place);
    return places.reduce((last, place) => (place > last ? place : last), 0);
  }

  nLabelled(queue) {
    const rows = this.#rows[queue];
    const nUndone = this.#ids(queue, ({ label }, id) => !label && rows.has(id)).length;
    return rows.size - nUndone + this.#ids(queue, ({ label }, id) => label && !rows.has(id)).length;
  }

  /** List the items whose label has changed since the last download. */
  unsaved(queue) {
    return this.#ids(queue, ({ label, saved }) => label !== saved);
  }

  /** List the items that were in a download, and are no longer in the file. */
  deleted(queue) {
    return this.#ids(queue, ({ isDeleted }) => isDeleted);
  }

  restore(queue) {
    for (const id of this.deleted(queue)) {
      this.#write(queue, id, { ...this.#own[queue].get(id), saved: undefined, time: this.#now() });
    }
  }

  /** Take over the decisions of the first offer, or leave them, and never ask again. */
  answerOffer(isTaken) {
    const { name, records } = this.offers.shift();
    if (isTaken) this.#copy(records);
    this.#store(`answered/${name}`, true);
  }

  /** Give a file of all the labels so far, also of tasks that are not on this page, and `more`. */
  save(queue, more) {
    const time = this.#now();
    for (const [id, own] of this.#own[queue]) {
      const { label, saved, isOwn } = this.get(queue, id);
      if (isOwn && label !== saved) {
        this.#write(queue, id, { ...own, time, saved: label, savedAt: time });
      } else if (!isOwn && label !== own.steps.at(-1)?.label) {
        // The edit of a file then holds in a run without that file too.
        this.#write(queue, id, { ...own, steps: label ? [{ label, time }] : [], saved: label, savedAt: time });
      }
    }
    this.#store(`download/${queue}/${time}`, true);
    const own = this.#ids(queue, ({ label }, id) => label && !this.#rows[queue].has(id));
    own.sort((a, b) => this.get(queue, a).time - this.get(queue, b).time);
    const labels = [...this.#rows[queue].keys(), ...own].map((id) => [id, this.get(queue, id).label]);
    return toCsv([...labels, ...more].filter(([, label]) => label), `waum-${this.#project}-${time}`);
  }

  #ids(queue, test) {
    return [...this.#own[queue].keys()].filter((id) => test(this.get(queue, id), id));
  }

  #lastDownload(queue, files) {
    const isOurs = (time) => localStorage.getItem(`${this.#prefix}download/${queue}/${time}`);
    // A download of format 2, or one that has lost its stamps, is known by its name.
    const isBare = ({ name, downloads, projects }) =>
      !downloads.length && name.startsWith(FILES[queue]) && projects.every((id) => id === this.#project);
    return Math.max(0, ...files.flatMap((file) => (isBare(file) ? file.time : file.downloads.filter(isOurs))));
  }

  #findOthers({ sample, others }) {
    const labelOf = ([, , { steps }]) => steps.at(-1)?.label;
    const isUnsaved = (record) => labelOf(record) !== record[2].saved;
    const projects = others.map((name) => ({ name, isProject: true, records: recordsOf(name).filter(isUnsaved) }));
    const runs = runsOfFormat2(sample);
    for (const { records } of runs.filter(({ isCertain }) => isCertain)) this.#copy(records);
    for (const offer of [...runs.filter(({ isCertain }) => !isCertain), ...projects]) {
      const isNew = ([queue, id]) => !this.get(queue, id).label;
      const nLabelled = offer.records.filter(labelOf).filter(isNew).length;
      if (nLabelled && !localStorage.getItem(`${this.#prefix}answered/${offer.name}`)) {
        this.offers.push({ ...offer, nLabelled });
      }
    }
  }

  #copy(records) {
    for (const [queue, id, record] of records) {
      const isLater = record.time > (this.#own[queue].get(id)?.time ?? 0);
      if (isLater && this.#take(queue, id, record)) this.#store(`${queue}/${id}`, record);
    }
  }

  /** Take in a record, unless its task's text or image has changed since. */
  #take(queue, id, record) {
    const shown = Object.entries(this.#items[queue].get(id)?.task.hashes ?? {});
    if (shown.some(([kind, hash]) => (record.hashes?.[kind] ?? hash) !== hash)) return false;
    const renamed = (label) => this.#renamed.get(label) ?? label;
    const steps = record.steps.map((step) => ({ ...step, label: renamed(step.label) }));
    this.#own[queue].set(id, { ...record, steps, saved: renamed(record.saved) });
    this.#time = Math.max(this.#time, record.time);
    return true;
  }

  /** Give a time that is later than all the others, whatever the clock does. */
  #now() {
    return (this.#time = Math.max(Date.now(), this.#time + 1));
  }

  #write(queue, id, record) {
    this.#own[queue].set(id, record);
    this.#store(`${queue}/${id}`, record);
  }

  #store(key, value) {
    try {
      localStorage.setItem(this.#prefix + key, JSON.stringify(value));
    } catch {
      this.isVolatile = true;
    }
  }
}

/** Write pairs of an id and a label. The stamp tells a later run where they are from. */
function toCsv(labels, stamp) {
  const rows = labels.map(([id, label]) => [...JSON.parse(id), label, stamp]);
  const hasQuestions = rows.some(([, question]) => question);
  const line = (cells) => `${cells.filter((_, column) => hasQuestions || column !== 1).join(",")}\n`;
  const quoted = (cell) => `"${cell.replaceAll('"', '""')}"`;
  const text = line(["task", "question", "label", "download"]) + rows.map((row) => line(row.map(quoted))).join("");
  // Without a byte order mark, Excel garbles all but ASCII.
  return /[^\0-\x7f]/.test(text) ? `\ufeff${text}` : text;
}
