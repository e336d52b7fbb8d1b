// Filters, copying and keyboard handling. The page reads, and its cells open, without any of it.
"use strict";
const byId = (id) => document.getElementById(id);
const all = (selector, root = document) => [...root.querySelectorAll(selector)];
const detailOf = (cell) => byId(cell.id.slice("at:".length));
document.body.classList.add("scripted");

function enable(filters, apply) {
  if (!filters) return;
  filters.hidden = false;
  filters.addEventListener("input", apply);
  addEventListener("pageshow", apply); // browsers restore the controls on reload
}

function filterMatrix() {
  const outcome = byId("outcome").value;
  const chosen = byId("case").value;
  const changesOnly = byId("only-changes").checked;
  const words = byId("text").value.toLowerCase().split(/\s+/).filter(Boolean);
  let shown = 0;
  for (const group of all(".matrix tbody")) {
    const before = shown;
    for (const line of all(".line", group)) {
      const matches = (cell) => {
        if (outcome && !cell.classList.contains(outcome)) return false;
        if (!words.length) return true;
        const detail = detailOf(cell);
        const error = detail.querySelector(".message")?.textContent ?? "";
        const text = `${line.cells[0].textContent} ${detail.ariaLabel} ${cell.textContent} ${error}`.toLowerCase();
        return words.every((word) => text.includes(word));
      };
      const hits = all(".cell", line).filter((cell) => !cell.classList.toggle("dim", !matches(cell)));
      line.hidden =
        !hits.length ||
        (chosen !== "" && chosen !== group.dataset.case) ||
        (changesOnly && !line.classList.contains("differs"));
      if (!line.hidden) shown++;
    }
    group.hidden = shown === before;
  }
  byId("shown").value = `${shown} / ${all(".matrix .line").length}`;
  byId("no-match").hidden = shown > 0;
}

function filterKernels() {
  const name = byId("op").value.trim().toLowerCase();
  const changedOnly = byId("only-changed-ops").checked;
  const rows = all(".kernels tbody tr");
  for (const row of rows) {
    row.hidden =
      !row.cells[0].textContent.toLowerCase().includes(name) ||
      (changedOnly && !row.classList.contains("differs"));
  }
  byId("ops-shown").value = `${rows.filter((row) => !row.hidden).length} / ${rows.length}`;
}

let opener = null;

function followAddress() {
  const target = document.querySelector(":target");
  const open = target?.classList.contains("detail") ?? false;
  document.querySelector("main").inert = open;
  if (open) {
    target.focus();
    for (const log of all(".log", target)) {
      const mark = log.querySelector("mark");
      if (mark) log.scrollTop = mark.offsetTop - log.clientHeight / 2;
    }
  } else if (target?.matches(".kernels tr")) {
    byId("op").value = "";
    byId("only-changed-ops").checked = false;
    filterKernels();
    target.scrollIntoView();
  }
}

function close(detail) {
  // No element is named "closed", so the page stays where the reader left it.
  location.hash = opener ? "closed" : `at:${detail.id}`;
  document.querySelector("main").inert = false;
  (opener ?? byId(`at:${detail.id}`)).focus({ preventScroll: true });
}

async function copy(button) {
  const text = button.previousElementSibling;
  try {
    await navigator.clipboard.writeText(text.textContent);
  } catch {
    getSelection().selectAllChildren(text); // no clipboard on plain HTTP
    if (!document.execCommand("copy")) return;
  }
  button.dataset.label ??= button.textContent;
  button.textContent = document.body.dataset.copied;
  setTimeout(() => (button.textContent = button.dataset.label), 1500);
}

addEventListener("click", (event) => {
  const { target } = event;
  if (target.matches(".copyable button")) {
    copy(target);
  } else if (target.matches(".close, .detail")) {
    event.preventDefault();
    close(target.closest(".detail"));
  } else if (target.closest("main a")) {
    opener = target.closest("a");
  }
});
addEventListener("keydown", (event) => {
  const detail = document.querySelector(".detail:target");
  if (detail && event.key === "Escape") close(detail);
});
addEventListener("hashchange", followAddress);
addEventListener("load", followAddress);
enable(byId("matrix-filters"), filterMatrix);
enable(byId("kernel-filters"), filterKernels);
