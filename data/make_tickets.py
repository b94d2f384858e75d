"""Make up the support tickets of docs/joins.md: `python data/make_tickets.py`."""

from pathlib import Path
from random import Random

FOLDER, CLASSES, RANDOM = Path(__file__).parent / "tickets", ["billing", "bug", "other"], Random(4)
LABELS = {ticket: RANDOM.choices(CLASSES, [4, 4, 2])[0] for ticket in range(1, 201)}


def guess(ticket, accuracy):
    if ticket in LABELS and RANDOM.random() < accuracy:
        return LABELS[ticket]
    return RANDOM.choice([x for x in CLASSES if x != LABELS.get(ticket)])


def write(name, *lines):
    (FOLDER / name).write_text("\n".join(lines) + "\n")


if __name__ == "__main__":
    FOLDER.mkdir(exist_ok=True)
    write("labels.csv", "id,label", *(f"{ticket},{x}" for ticket, x in LABELS.items()))
    write("yesterday.csv", "id,predicted", *(f"{i},{guess(i, 0.85)}" for i in range(161, 206)))
    write("gold.txt", *(LABELS[i] for i in range(1, 51)))
    write("pred.txt", *(guess(i, 0.85) for i in range(1, 51)))
    answers = (
        f"{ticket},{model},{guess(ticket, accuracy)}"
        for model, accuracy, lost in (("large", 0.92, 0.1), ("small", 0.85, 0))
        for ticket in LABELS
        if RANDOM.random() >= lost
    )
    write("models.csv", "id,model,predicted", *answers)
