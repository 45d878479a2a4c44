const delta = document.querySelector("#delta");
const output = document.querySelector("output[for=delta]");
const confidences = JSON.parse(output.dataset.confidences).sort((a, b) => a - b);

function preview() {
  const under = confidences.filter((each) => each < Number(delta.value)).length;
  const median = confidences[confidences.length >> 1];
  output.value = confidences.length
    ? `${under} of ${confidences.length} clicked images would come back for boxes. ` +
      `Their median confidence is ${median.toFixed(2)}.`
    : "No clicked image is waiting.";
}

delta.addEventListener("input", preview);
preview();
