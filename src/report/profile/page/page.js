// Marks a source line and its instructions, and scrolls each pane but the one that was clicked to them.
function choose(listing, line, clickedPane) {
  for (const pane of listing.querySelectorAll(".pane")) {
    const rows = [...pane.querySelectorAll("tr[data-lines]")];
    rows.forEach(row => row.classList.toggle("chosen", row.dataset.lines.split(" ").includes(line)));
    const chosen = [...pane.querySelectorAll(".chosen")];
    const row = chosen.reduce((hottest, next) => (heat(next) > heat(hottest) ? next : hottest), chosen[0]);
    if (row && pane !== clickedPane) {
      pane.scrollTop += row.getBoundingClientRect().top - pane.getBoundingClientRect().top - pane.clientHeight / 2;
    }
  }
}

function heat(row) {
  return Number(row.querySelector(".code").style.getPropertyValue("--heat"));
}

function chooseLinked(link) {
  const row = document.getElementById(link.hash.slice(1));
  if (row) choose(row.closest(".listing"), row.id);
  return row;
}

// Each listing starts at its kernel's worst line.
function showWorst(section) {
  const link = section.querySelector(".ranking a");
  if (link) chooseLinked(link);
}

document.addEventListener("click", event => {
  const row = event.target.closest("tr[data-lines]");
  const link = event.target.closest(".ranking a");
  if (row) choose(row.closest(".listing"), row.dataset.lines.split(" ")[0], row.closest(".pane"));
  if (link) {
    event.preventDefault();
    chooseLinked(link)?.closest(".listing").scrollIntoView({ block: "nearest" });
  }
});
document.querySelectorAll("details.kernel").forEach(kernel => kernel.addEventListener("toggle", () => showWorst(kernel)));
showWorst(document);
