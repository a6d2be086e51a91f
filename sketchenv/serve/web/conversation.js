// Shows the messages that a model would get, and nothing else.
import { element } from "./dom.js";

const CAPTION = /^.{1,40}:$/;

/** Fills `main`, and returns the frames of its pictures in order, once their sizes are known. */
export async function showConversation(main, messages) {
  const shown = messages.map(showMessage);
  const frames = shown.flatMap((each) => [...each.querySelectorAll(".frame")]);
  await Promise.all(frames.map(measure));
  frames.at(-1)?.closest(".pictures").classList.add("latest");
  main.replaceChildren(...shown);
  for (const { firstChild: image } of frames) {
    image.classList.toggle("enlarged", image.clientWidth >= 2 * image.naturalWidth);
  }
  return frames;
}

function showMessage({ role, content }) {
  if (role === "system") {
    return element("details", {}, element("summary", {}, "The rules, as a model's system prompt gives them"), showText(content[0]?.text ?? ""));
  }
  const section = element("section", { className: role });
  let caption = "";
  content.forEach((block, index) => {
    if (block.type === "image") {
      const isInRow = section.lastChild?.className === "pictures";
      const row = isInRow ? section.lastChild : section.appendChild(element("div", { className: "pictures" }));
      row.append(showPicture(block.png, caption));
      caption = "";
      return;
    }
    // A short last line such as "Canvas:" goes with its picture, so that two pictures can stand side by side.
    const lines = block.text.split("\n");
    const isCaption = content[index + 1]?.type === "image" && CAPTION.test(lines.at(-1));
    caption = isCaption ? lines.pop() : "";
    if (lines.length) section.append(showText(lines.join("\n")));
  });
  return section;
}

function showText(text) {
  const needsColumns = /^[\s[\]#.\d,-]+$/m.test(text.replace(/\n\s*\n/g, "\n")); // as a matrix or a piece does
  return element("p", { className: needsColumns ? "text aligned" : "text" }, text);
}

function showPicture(png, caption) {
  const image = element("img", { src: `data:image/png;base64,${png}`, alt: caption || "A picture", draggable: false });
  return element("figure", {}, element("figcaption", {}, caption), element("div", { className: "frame" }, image));
}

async function measure(frame) {
  const image = frame.firstChild;
  await image.decode();
  frame.parentElement.style.setProperty("--aspect", image.naturalWidth / image.naturalHeight);
  frame.parentElement.style.setProperty("--own-width", `${image.naturalWidth}px`);
}
