// The start: who is signed in, if anyone.

import { get, signIn } from "./api.js";
import { signInPage } from "./pages/sign-in.js";
import { shell } from "./shell.js";
import { applyTheme } from "./theme.js";

const app = document.getElementById("app");
const LINK = "#code=";
let session = new AbortController();

function show(about, failure) {
  session.abort();
  session = new AbortController();
  if (!about.user) {
    app.replaceChildren(signInPage(about, failure, show));
    app.querySelector("input").focus();
    return;
  }
  const expired = new Error("your session has ended; sign in again");
  addEventListener("signedout", () => show({ ...about, user: null }, expired), { signal: session.signal });
  app.replaceChildren(...shell(about, session.signal));
}

async function start() {
  let failure;
  const keep = (error) => ((failure = error), {});
  if (location.hash.startsWith(LINK)) {
    const code = location.hash.slice(LINK.length);
    history.replaceState(null, "", "#/");
    await signIn({ code }).catch(keep);
  }
  show(await get("/session").catch(keep), failure);
}

applyTheme();
addEventListener("hashchange", () => location.hash.startsWith(LINK) && start());
start();
