"""Converts a task of a Label Studio export to a row."""

from collections import defaultdict
from typing import Any

from aspect_jax.data.ratings import is_rating


def flatten_task(record: dict[str, Any], questions: set[str]) -> dict[str, Any]:
    """Returns a task's data fields, its labels and the task itself. Any other record is returned unchanged.

    Args:
        record: A JSON object.
        questions: Collects the names of the file's rating questions. If there are several, they are aspects,
            so the labels are right only once every task has been seen.
    """
    if not (isinstance(record.get("data"), dict) and isinstance(record.get("annotations"), list)):
        return record
    regions: dict[Any, list[Any]] = defaultdict(list)  # The answers about one span, or about the whole text.
    try:
        annotations = [item for item in record["annotations"] if not item.get("was_cancelled")]
        for index, annotation in enumerate(annotations):
            for result in annotation["result"]:
                value = result.get("value", {})
                answers = value.get("choices") or value.get("labels") or [value.get("rating")]
                region = regions[index, value.get("start"), value.get("end")]
                region += [(result["from_name"], answer) for answer in answers if answer is not None]
    except (AttributeError, KeyError, TypeError):
        return record
    labels = []
    for region in regions.values():
        aspects = [answer for _, answer in region if not is_rating(answer)]
        ratings = [(question, answer) for question, answer in region if is_rating(answer)]
        questions.update(question for question, _ in ratings)
        for question, rating in ratings or [(None, None)]:
            names = [question] if rating is not None and len(questions) > 1 else aspects or [None]
            labels += [{"aspect": name, "rating": rating} for name in names]
    return {
        "id": record.get("id"),
        **record["data"],
        "label": labels if annotations else None,
        "task": record,
    }
