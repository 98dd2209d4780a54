"""Which broker a client asks about the cluster."""

from time import monotonic
from typing import Any

from kafka.net.manager import KafkaConnectionManager


class WaryConnections(KafkaConnectionManager):  # type: ignore[misc]
    """After a connection fails, it asks the broker that has gone longest without a failure.

    A broker that hangs still accepts connections, so kafka-python 3.0 may pick it again and again to ask for
    the new leader, while the records that wait for one expire.
    """

    def __init__(self, net: Any, **options: Any) -> None:
        self._latest: dict[int, Any] = {}  # by broker, its last connection
        self._failed_at: dict[int, float] = {}
        super().__init__(net, **options)

    def get_connection(self, node_id: int, *arguments: Any, **options: Any) -> Any:
        connection = super().get_connection(node_id, *arguments, **options)
        if connection is not self._latest.get(node_id):
            self._latest[node_id] = connection
            connection.close_future.add_errback(lambda _: self._failed_at.update({node_id: monotonic()}))
        return connection

    def least_loaded_node(self) -> Any:
        chosen = super().least_loaded_node()
        if chosen not in self._failed_at or self._latest[chosen].connected:
            return chosen
        brokers = [each.node_id for each in self.cluster.brokers() if not self.connection_delay(each.node_id)]
        return min(brokers, key=lambda broker: self._failed_at.get(broker, 0.0), default=chosen)
