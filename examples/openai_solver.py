"""Score a vision-language model behind an OpenAI-compatible address. It needs `pip install openai`.

    python examples/openai_solver.py MODEL --address http://localhost:8000/v1 --count 100

The client reads its key from OPENAI_API_KEY. A local server takes any. Repeat the command to resume.
"""

import argparse
import base64
import io
import re
from collections.abc import Callable

from openai import OpenAI

import avrcore

MATRIX = "This matrix follows some rules, and its last cell is missing. Which numbered choice completes it?"
TWO_SETS = (
    "The pictures of set 0 share a property that those of set 1 lack. Which set does the query belong to?"
)
ENDING = 'End your reply with "Answer:" and that number.'
# The sheet also calls the two sets positive and negative.
ANSWER = r"(?i)answer\W*(?:is\W*)?(?:choice|option|set)?\W*(\d+|positive|negative)"


def solver_for(client: OpenAI, model: str) -> Callable[[avrcore.Question], str]:
    def solver(question: avrcore.Question) -> str:
        question.sheet().save(png := io.BytesIO(), "PNG")
        picture = {"url": "data:image/png;base64," + base64.b64encode(png.getvalue()).decode()}
        task = MATRIX if question.format.has_candidates else TWO_SETS
        content = [{"type": "image_url", "image_url": picture}, {"type": "text", "text": f"{task} {ENDING}"}]
        completion = client.chat.completions.create(
            model=model, messages=[{"role": "user", "content": content}]
        )
        reply = completion.choices[0].message.content or ""
        # Any other reply is saved as it is, and counts as unreadable unless it is a bare option.
        answers = re.findall(ANSWER, reply)
        return answers[-1] if answers else reply

    return solver


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("model", help="The model's name on the server.")
    parser.add_argument("--address", required=True, help="Such as http://localhost:8000/v1.")
    parser.add_argument("--dataset", default="iraven")
    parser.add_argument("--root", help="The dataset's files. Default: generated problems.")
    parser.add_argument(
        "--count", type=int, default=500, help="Problems over all splits, not just the test's."
    )
    parser.add_argument("--size", type=int, default=160, help="A panel's side in pixels.")
    parser.add_argument("--workers", type=int, default=4, help="Requests at once.")
    parser.add_argument("--out", help="The folder of the answers. Default: under runs/.")
    options = vars(parser.parse_args())
    model, client = options.pop("model"), OpenAI(base_url=options.pop("address"))
    results = avrcore.score(
        solver_for(client, model), options.pop("dataset"), name=model, resize="area", **options
    )
    if "test" not in results["accuracy"]:
        raise SystemExit("The problems have no labels. The model's choices are in answers.jsonl.")
    low, high = results["interval"]["test"]
    print(
        f"{results['accuracy']['test']:.1%} ({low:.1%} to {high:.1%}) of {results['scored']['test']} "
        f"problems, with {results['unreadable']} unreadable and {results['failed']} failed answer(s)"
    )


if __name__ == "__main__":
    main()
