import { signIn } from "../api.js";
import { h, update } from "../dom.js";
import { copyable, field, problem } from "../parts/widgets.js";
import { brand } from "../shell.js";

export function signInPage(about, failure, onSignedIn) {
  const refusal = h("div.stack.tight");
  function refuse(error) {
    refusal.hidden = !error;
    update(refusal, error && problem(error, "Not signed in"));
  }
  function onsubmit(event) {
    event.preventDefault();
    signIn({ token: token.value }).then(onSignedIn, refuse);
  }
  const token = h("input", { type: "password", required: true, autocomplete: "off" });
  const [advice, command, hint] = about.oneMachine
    ? ["Run this for a link that signs you in:", "modelyard console", "Or paste the token from the yard's kubeconfig."]
    : ["The console has your own rights in the cluster. For a token:", "kubectl create token SERVICEACCOUNT"];
  refuse(failure);
  return h(
    "main",
    h(
      "form.card.welcome.stack",
      { onsubmit },
      brand(),
      h("h1", "Sign in"),
      refusal,
      h("div.stack.tight", h("p.quiet", advice), copyable(command, "command", "boxed")),
      field("Token", token, hint),
      h("button.primary", "Sign in"),
    ),
  );
}
