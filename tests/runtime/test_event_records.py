"""Our blocks of records are, byte for byte, what TensorBoard's own classes write."""

import io

from hypothesis import given, settings
from hypothesis import strategies as st
from tensorboard.compat.proto.event_pb2 import Event
from tensorboard.compat.proto.summary_pb2 import Summary
from tensorboard.summary.writer.record_writer import RecordWriter

from bridge.runtime.loggers import event_records

rows = st.dictionaries(st.text(min_size=1, max_size=100), st.floats(allow_nan=False), min_size=1)


@settings(max_examples=150, derandomize=True, deadline=None, database=None)
@given(rows, st.integers(-(2**63), 2**63 - 1), st.floats(1, 2e9))
def test_any_row_of_scalars(values, step, time):
    expected = io.BytesIO()
    for name, value in values.items():
        summary = Summary(value=[Summary.Value(tag=f"{name}/batch", simple_value=value)])
        event = Event(wall_time=time, step=step, summary=summary)
        RecordWriter(expected).write(event.SerializeToString())

    events = event_records.scalar_events(values, "/batch", step, time)
    assert event_records.as_records(events) == expected.getvalue()
