// Calls to the service. The sign-in is a cookie that this script cannot read.

const FROM_THE_PAGE = "X-Tuner-Page";
const SILENT = "The service does not answer. Check the connection.";

function outcome(path, status, text) {
  let content = null;
  try {
    content = JSON.parse(text);
  } catch {
    // An empty answer, or a proxy's page.
  }
  if (status >= 200 && status < 300) return content;
  if (status === 401 && path !== "session") dispatchEvent(new Event("signedout"));
  throw Object.assign(new Error(content?.detail ?? `The service answers ${status}.`), { status });
}

export async function call(method, path, body) {
  const headers = { [FROM_THE_PAGE]: "1", "Content-Type": "application/json" };
  const answer = await fetch(path, { method, headers, body: body && JSON.stringify(body) }).catch(() => {
    throw new Error(SILENT);
  });
  return outcome(path, answer.status, await answer.text());
}

// Not by fetch, which cannot tell how far an upload is.
function put(path, file, onProgress) {
  return new Promise((resolve, reject) => {
    const request = new XMLHttpRequest();
    request.open("PUT", path);
    request.setRequestHeader(FROM_THE_PAGE, "1");
    request.upload.onprogress = (event) => onProgress(event.loaded);
    request.onload = () => resolve(request);
    request.onerror = () => reject(new Error(`${file.name} did not arrive. It may be over the service's limit.`));
    request.send(file);
  }).then((request) => outcome(path, request.status, request.responseText));
}

// What is read along with another file, and so is uploaded but not named.
const SIDECAR = /\.(xml|hdr|ovr|msk|aux|tfw|pgw|jgw|j2w|wld|qml|qmd|qix|sbn|sbx|shx|dbf|prj|cpg)$|_(MTL|ANG|stac)\.\w+$/i;

// Into one new folder. Gives the paths that a job names.
export async function upload(files, say) {
  const folder = [...crypto.getRandomValues(new Uint8Array(8))].map((byte) => byte.toString(16)).join("");
  const total = files.reduce((sum, file) => sum + file.size, 0);
  const paths = [];
  let sent = 0;
  for (const file of files.toSorted((a, b) => a.name.localeCompare(b.name, "en", { numeric: true }))) {
    const report = (bytes) => say(`Uploading: ${Math.floor((100 * (sent + bytes)) / (total || 1))}%`);
    const stored = await put(`files/${folder}/${encodeURIComponent(file.name)}`, file, report);
    sent += file.size;
    if (!SIDECAR.test(file.name)) paths.push(stored.path);
  }
  if (files.length && !paths.length) throw new Error("These files only describe another. Choose that one with them.");
  return paths;
}

// Does `work` now, and again after each pause, until the view is left or `work` gives false.
export async function repeat(signal, pause, work) {
  const trouble = document.querySelector("#trouble");
  while (!signal.aborted) {
    try {
      const more = await work();
      trouble.textContent = "";
      if (more === false) return;
    } catch (error) {
      if (signal.aborted) return;
      trouble.textContent = error.message;
      if (error.status < 500) return;
    }
    await new Promise((resolve) => setTimeout(resolve, document.hidden ? 5 * pause : pause));
  }
}
