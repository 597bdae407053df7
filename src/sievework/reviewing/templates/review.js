"use strict";
const fields = document.getElementById("decision")?.elements;
const getNextField = () => (fields.name.value.trim() ? fields.reason : fields.name);

if (fields) {
  fields.name.value = sessionStorage.getItem("name") ?? "";
  fields.name.addEventListener("input", () => sessionStorage.setItem("name", fields.name.value));
  for (const choice of fields.decision) choice.addEventListener("click", () => getNextField().focus());
  // A second press of Enter would commit a second checkpoint.
  let isSubmitted = false;
  fields.name.form.addEventListener("submit", (event) => (isSubmitted ? event.preventDefault() : (isSubmitted = true)));
  addEventListener("pageshow", () => (isSubmitted = false));
}

document.addEventListener("keydown", (event) => {
  if (event.key === "Escape") document.activeElement.blur();
  if (event.target.matches("input") || event.ctrlKey || event.metaKey || event.altKey) return;
  const target = [...document.querySelectorAll("[data-key]")].find((element) => element.dataset.key === event.key);
  if (!target) return;
  event.preventDefault();
  target.focus();
  target.click();
});
