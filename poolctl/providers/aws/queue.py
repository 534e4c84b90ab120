"""An SQS queue, read by a thread of its own so that a long poll delays nothing."""

import re
import threading
import time
from collections.abc import Callable, Sequence

import structlog

from poolctl.model.notices import Message
from poolctl.providers.base import ProviderError

_LONG_POLL = 10
# A message that is left in the queue, for another reader or by a crash, is offered again after this long.
_HIDDEN_FOR = 5
_BATCH = 10  # as SQS allows
_MOST_UNREAD = 5_000  # one for each node of the largest cluster
_PAUSE, _PAUSE_AFTER_ERROR = 0.2, 5.0
_REGION = re.compile(r"https://sqs(?:-fips)?\.([a-z0-9-]+)\.")

log = structlog.get_logger()


class SqsQueue:
    """It reads nothing until `follow` names a queue, so only a process that acts takes messages."""

    def __init__(self, report: Callable[[str], None]) -> None:
        """`report` is told why the queue cannot be used, or an empty string."""
        self._report = report
        self._reader: _Reader | None = None

    def follow(self, name: str | None) -> None:
        if name != (self._reader and self._reader.name):
            self.close()
            self._reader = _Reader(name, self._report) if name else None

    @property
    def has_messages(self) -> bool:
        return bool(self._reader and self._reader.unread)

    def take(self) -> list[Message]:
        return self._reader.take() if self._reader else []

    def delete(self, messages: Sequence[Message]) -> None:
        if reader := self._reader:
            reader.delete(messages)

    def close(self) -> None:
        if self._reader:
            self._reader.stopping.set()
            self._reader = None
            self._report("")


class _Reader:
    def __init__(self, name: str, report: Callable[[str], None]) -> None:
        from poolctl.providers.aws.api import Aws  # boto3 is loaded only where there is a queue

        self.name, self._report = name, report
        self._url = name if "://" in name else ""
        region = _REGION.match(name)
        self._aws = Aws(region[1] if region else None, timeout=2 * _LONG_POLL)
        self._lock, self._failures = threading.Lock(), dict[str, str]()
        self.unread: dict[str, Message] = {}  # by id, since only the latest receipt deletes a message
        self.stopping = threading.Event()
        threading.Thread(target=self._run, name="interruption-queue", daemon=True).start()

    def take(self) -> list[Message]:
        with self._lock:
            taken, self.unread = self.unread, {}
        return list(taken.values())

    def delete(self, messages: Sequence[Message]) -> None:
        """One that is not deleted comes again, which does no harm."""
        try:
            for first in range(0, len(messages), _BATCH):
                batch = enumerate(messages[first : first + _BATCH])
                entries = [{"Id": str(number), "ReceiptHandle": each.receipt} for number, each in batch]
                self._aws.read("sqs", "delete_message_batch", attempts=1, QueueUrl=self._url, Entries=entries)
        except ProviderError as error:
            self._note("delete from", str(error))
        else:
            self._note("delete from", "")

    def _run(self) -> None:
        while not self.stopping.is_set():
            try:
                received = len(self.unread) < _MOST_UNREAD and self._receive()
            except Exception as error:  # a thread that died would leave every later notice unread
                self._note("read", str(error))
                self.stopping.wait(_PAUSE_AFTER_ERROR)
            else:
                self._note("read", "")
                self.stopping.wait(0 if received else _PAUSE)
        self._aws.close()

    def _receive(self) -> bool:
        self._url = self._url or self._aws.read("sqs", "get_queue_url", QueueName=self.name)["QueueUrl"]
        found = self._aws.read(
            "sqs",
            "receive_message",
            attempts=1,
            QueueUrl=self._url,
            MaxNumberOfMessages=_BATCH,
            WaitTimeSeconds=_LONG_POLL,
            VisibilityTimeout=_HIDDEN_FOR,
            AttributeNames=["SentTimestamp"],
        ).get("Messages", ())
        with self._lock:
            for each in found:
                sent = int(each.get("Attributes", {}).get("SentTimestamp", 0)) / 1000 or time.time()
                self.unread[each["MessageId"]] = Message(each.get("Body", ""), sent, each["ReceiptHandle"])
        return bool(found)

    def _note(self, verb: str, error: str) -> None:
        failure = error and f"cannot {verb} the interruption queue {self.name}: {error}"
        if failure == self._failures.get(verb, "") or self.stopping.is_set():
            return
        if failure:
            log.error(failure)
        self._failures = self._failures | {verb: failure}
        self._report("; ".join(filter(None, self._failures.values())))
