"""NEURD's results as JSON and CSV."""

import math
from dataclasses import asdict
from pathlib import Path
from typing import Any

from connectomebench.core.files import write_json
from connectomebench.core.records import FORMAT, Detections
from connectomebench.core.tables import write_table
from connectomebench.scoring.detections import CURVE_RADII_NM, RADIUS_NM, chance_rate, finished, hit_rate, is_hit


def summary(detections: Detections) -> dict[str, Any]:
    events = detections.events
    curve = {
        radius: asdict(hit_rate(events, radius)) | {"chance": chance_rate(events, radius)} for radius in CURVE_RADII_NM
    }
    rates = {r: {name: None if math.isnan(v) else v for name, v in rate.items()} for r, rate in curve.items()}
    return {
        "format": FORMAT,
        "stand_in": detections.stand_in,
        "cohort": detections.cohort,
        "settings": detections.settings,
        "radius_nm": RADIUS_NM,
        "finished": len(finished(events)),
        "hits": sum(bool(is_hit(event)) for event in events),
        "hit_rate": rates[RADIUS_NM],
        "hit_rate_by_radius_nm": rates,
        "events": [
            {
                "event": event.event,
                "segment": event.segment,
                "status": event.status,
                "suggestions": event.suggestions,
                "least_nm": event.least_nm,
                "detected": is_hit(event),
                "seconds": event.seconds,
                "had_named_product": event.had_named_product,
                "detail": event.detail,
            }
            for event in events
        ],
    }


def write_neurd(folder: Path, detections: Detections | None) -> None:
    if detections:
        found = summary(detections)
        write_json(folder / "neurd.json", found, indent=2)
        rows = [(*event.values(), detections.stand_in) for event in found["events"]]
        write_table(folder / "neurd.csv", (*found["events"][0], "stand_in"), rows)
