// Asks for a token when there is none, or the server has refused it.

import { type SubmitEvent, useState } from "react";
import { wasRefused } from "../api/token";
import { Problem } from "../ui/Problem";
import { logInWith } from "./linkLogin";
import logo from "./logo.svg";

export function TokenForm({ linkProblem }: { linkProblem: Error | null }) {
  const [text, setText] = useState("");
  const [problem, setProblem] = useState<Error | null>(null);

  async function logIn(event: SubmitEvent) {
    event.preventDefault();
    setProblem(await logInWith(text));
  }

  return (
    <main className="login">
      <form className="card form" onSubmit={logIn}>
        <h1 className="brand">
          <img src={logo} alt="" /> fanfold
        </h1>
        {wasRefused() && (
          <p className="notice" role="status">
            You were logged out because the server no longer knows your token. Unless FANFOLD_TOKEN is set, it makes a
            new one each time it is restarted. Log in to go back to where you were.
          </p>
        )}
        <p className="quiet">
          Open the link that <code>fanfold serve</code> printed last, or paste that link or a token.
        </p>
        <label className="field">
          Token
          <input type="password" required value={text} onChange={(event) => setText(event.target.value)} />
        </label>
        <Problem error={problem ?? linkProblem} />
        <button className="primary">Log in</button>
      </form>
    </main>
  );
}
