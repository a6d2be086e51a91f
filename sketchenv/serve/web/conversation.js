// Shows the messages that a model would get, and nothing else.
import { element } from "./dom.js";

const CAPTION = /^.{1,40}:$/;

/**
 * Decodes the pictures, of which the last `ofView` are those of a zoom.
 * The function that it returns fills `main` at once, and returns their frames in order.
 */
export async function prepareConversation(messages, ofView) {
  const shown = messages.map(showMessage);
  const frames = shown.flatMap((each) => [...each.querySelectorAll(".frame")]);
  await Promise.all(frames.map(measure));
  const latest = frames.at(-1);
  for (const frame of frames.slice(-1 - ofView)) frame.closest(".pictures").classList.add("latest");
  return (main, isNewTask) => {
    const before = isNewTask ? undefined : [...main.querySelectorAll(".frame")].at(-1)?.getBoundingClientRect();
    main.replaceChildren(...shown);
    for (const { firstChild: image } of frames) {
      image.classList.toggle("enlarged", image.clientWidth >= 2 * image.naturalWidth);
    }
    scrollToPresent(main, latest && shown.at(-1).contains(latest) ? latest : undefined, before, messages.length > 2);
    return frames;
  };
}

/** `frame` is the last message's last picture, if it has one, and `before` is where the one that it follows was. */
function scrollToPresent(main, frame, before, hasHistory) {
  const [view, now] = [main.getBoundingClientRect(), frame?.getBoundingClientRect()];
  const fits = now?.height <= view.height;
  const wasInView = before && (!fits || (before.top >= view.top && before.bottom <= view.bottom));
  if (wasInView && Math.abs(now?.height - before.height) < 1) { // a canvas stays where the hand is
    const wanted = main.scrollTop + now.top - before.top;
    const room = element("div");
    room.style.height = `${Math.max(0, view.bottom - before.bottom)}px`;
    main.append(room); // without which the end of the conversation would stop the scrolling short
    main.scrollTop = wanted;
    return;
  }
  main.scrollTop = hasHistory ? main.scrollHeight : 0;
  if (fits) frame.scrollIntoView({ block: "nearest" });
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
