// Asks for a token when there is none, or the server has refused it.

import { type SubmitEvent, useState } from "react";
import { Refusal, request } from "../api/client";
import { setToken } from "../api/token";
import { Problem } from "../ui/Problem";
import logo from "./logo.svg";

export function TokenForm({ linkProblem }: { linkProblem: Error | null }) {
  const [text, setText] = useState("");
  const [problem, setProblem] = useState(linkProblem);

  async function logIn(event: SubmitEvent) {
    event.preventDefault();
    try {
      await request("/api/me", {}, text.trim());
      setToken(text.trim());
    } catch (error) {
      // A TypeError says that the text could not even be put in a header.
      const isWrong = error instanceof TypeError || (error instanceof Refusal && error.status === 401);
      setProblem(isWrong ? new Error("The server does not know this token.") : (error as Error));
    }
  }

  return (
    <main className="login">
      <form className="card form" onSubmit={logIn}>
        <h1 className="brand">
          <img src={logo} alt="" /> fanfold
        </h1>
        <p className="quiet">
          Open the link that <code>fanfold serve</code> printed, or paste a token.
        </p>
        <label className="field">
          Token
          <input type="password" required value={text} onChange={(event) => setText(event.target.value)} />
        </label>
        <Problem error={problem} />
        <button className="primary">Log in</button>
      </form>
    </main>
  );
}
