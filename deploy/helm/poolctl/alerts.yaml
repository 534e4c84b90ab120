# A Prometheus rule file. It expects the `namespace` label that Kubernetes service discovery usually adds.
# A shadow is not to blame for pods that wait or groups that fail to grow, so those alerts leave it out.
groups:
  - name: poolctl
    rules:
      - alert: PoolctlDown
        # The second half notices one release going while another still answers.
        expr: |
          absent(poolctl_leader)
          or (
            (max by (namespace) (max_over_time(poolctl_leader[1h])) == 1 unless max by (namespace) (poolctl_leader))
            and on () count(poolctl_leader)
          )
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: No replica of poolctl answers, so no node is added and held nodes stay held.
          action: Find out with `kubectl describe pods -l app.kubernetes.io/name=poolctl` why they are not running.

      - alert: PoolctlNoLeader
        expr: max by (namespace) (poolctl_leader + poolctl_dry_run) == 0
        for: 3m
        labels: {severity: critical}
        annotations:
          summary: poolctl runs in {{ $labels.namespace }}, but no replica holds the Lease.
          action: Read the log for what it cannot list or write, then check the API server and poolctl's roles.

      - alert: PoolctlCyclesFailing
        expr: |
          sum by (namespace) (increase(poolctl_cycles_total{result="ok"}[10m])) == 0
          and max by (namespace) (poolctl_leader + poolctl_dry_run) > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: poolctl in {{ $labels.namespace }} has finished no cycle for 10 minutes.
          action: Read the error at the top of the dashboard or in the leader's log; resize groups by hand meanwhile.

      - alert: PoolctlCyclesSlow
        expr: |
          sum by (namespace) (rate(poolctl_cycle_duration_seconds_sum[10m]))
          / sum by (namespace) (rate(poolctl_cycle_duration_seconds_count[10m])) > 30
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: A cycle of poolctl in {{ $labels.namespace }} takes {{ $value | humanizeDuration }}.
          action: Look for provider timeouts in the log; if there are none, give poolctl more CPU.

      - alert: PoolctlConfigRefused
        expr: min by (namespace) (poolctl_config_valid) == 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: poolctl in {{ $labels.namespace }} runs on its last good config, and could not restart on the new one.
          action: Run `poolctl validate` on the file, then correct it or roll it back.

      - alert: PoolctlStateStale
        expr: max by (namespace) (poolctl_state_stale) == 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: poolctl in {{ $labels.namespace }} has a stale or partial view of the cluster, so it removes no node.
          action: The dashboard names the kind or object that it cannot read; check the API server and poolctl's roles.

      - alert: PoolctlDiscoveryFailing
        expr: min by (namespace) (poolctl_discovery_errors) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: poolctl in {{ $labels.namespace }} cannot list node groups, so it misses new ones and, once restarted, all.
          action: The dashboard has the provider's error; check the credentials and the config's discovery.

      - alert: PoolctlCannotLogIn
        expr: max by (namespace) (poolctl_degraded{part="credentials"}) == 1
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: poolctl in {{ $labels.namespace }} cannot renew its credentials, and stops once the last ones expire.
          action: The log and /healthz have the credential plug-in's error; mend that, and poolctl goes on by itself.

      - alert: PoolctlMissingNotices
        expr: max by (namespace) (poolctl_degraded{part="interruption_queue"}) == 1
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: poolctl in {{ $labels.namespace }} cannot use its interruption queue, so spot nodes may go undrained.
          action: The log and /healthz have AWS's error. Check the queue's name and region, and the IAM policy.

      - alert: PoolctlCannotStore
        expr: max by (namespace, part) (poolctl_degraded{part=~"lease|state|pauses"}) == 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: poolctl in {{ $labels.namespace }} cannot use its {{ $labels.part }}, so it removes no node and may add none.
          action: /healthz gives the cause. For damaged pauses, set them again with `poolctl pause` or `poolctl resume`.

      - alert: PoolctlStateRepaired
        expr: max by (namespace) (poolctl_degraded{part="state_repaired"}) == 1
        labels: {severity: warning}
        annotations:
          summary: poolctl in {{ $labels.namespace }} found its stored state damaged, and has rewritten it.
          action: Find what else writes to the ConfigMap poolctl-state, then delete the copy, poolctl-state-damaged-*.

      - alert: PoolctlGroupUnreadable
        expr: max by (namespace, group) (poolctl_group_error) == 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Node group {{ $labels.group }} cannot be read from its provider, so it is left alone.
          action: The dashboard has the provider's error; check the credentials and that the group still exists.

      - alert: PoolctlGroupCannotGrow
        # A back-off ends for each new try, so ask for a share of the hour rather than all of it.
        expr: |
          max by (namespace, group) (avg_over_time(poolctl_group_backoff[1h])) > 0.3
          unless on (namespace) poolctl_dry_run == 1
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: Orders for node group {{ $labels.group }} keep failing or timing out.
          action: Check the cloud's stock and quota and that its machines can join; add a group of another type or zone.

      - alert: PoolctlGroupAtMaxSize
        expr: |
          max by (namespace, group) (poolctl_group_size{kind="target"})
          >= (max by (namespace, group) (poolctl_group_size{kind="max"}) > 0)
          and on (namespace) poolctl_waiting_pods{reason="MaxSize"} > 0
          unless on (namespace) poolctl_dry_run == 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Node group {{ $labels.group }} is at its maxSize, and pods wait because of a maxSize.
          action: If the demand is real, raise maxSize in the config and the group's own maximum at the provider.

      - alert: PoolctlPodsUnplaced
        expr: |
          sum by (namespace, reason) (poolctl_waiting_pods{reason!~"Placed|Young|Trough|SchedulingGated"}) > 0
          unless on (namespace) poolctl_dry_run == 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: '{{ $value }} pods wait, and no node can be added for them: {{ $labels.reason }}.'
          action: Find them on the dashboard; `poolctl explain pod NAMESPACE/NAME` gives the smallest change that helps.

      - alert: PoolctlPlansNotFollowed
        expr: |
          sum by (namespace, action) (increase(poolctl_actions_total{action=~"ClassBackoff|TemplateMismatch"}[1h])) > 0
        labels: {severity: warning}
        annotations:
          summary: 'New nodes are not what poolctl planned, or their pods do not use them: {{ $labels.action }}.'
          action: Read that action's line in the log, and correct the group's labels, taints or allocatable in the config.

      - alert: PoolctlRemovalsFailing
        expr: |
          sum by (namespace, group) (increase(poolctl_actions_total{action=~"DrainUndone|RemovalFailed"}[1h])) > 3
        labels: {severity: warning}
        annotations:
          summary: Removals in node group {{ $labels.group }} keep being undone or refused, which may evict pods in vain.
          action: The dashboard's decisions give the cause; `poolctl pause --only removals --group NAME` stops the tries.

      - alert: PoolctlReservationUnmet
        expr: |
          max by (namespace, capacity_group) (poolctl_reservation_slots{kind="missing"}) > 0
          unless on (namespace) poolctl_dry_run == 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Capacity group {{ $labels.capacity_group }} lacks room for {{ $value }} of its slots.
          action: The dashboard says what stops its pool from growing; lift that limit or lower the group's count.

      - alert: PoolctlRolloutStopped
        expr: max by (namespace, pool) (poolctl_rollout_stopped) == 1
        labels: {severity: warning}
        annotations:
          summary: A successor in pool {{ $labels.pool }} was not healthy, so its rollout has stopped.
          action: The dashboard says what was wrong. Mend or roll back the template, which new nodes are still launched from.

      - alert: PoolctlNodesOverdue
        expr: |
          max by (namespace, pool) (poolctl_overdue_nodes) > 0
          unless on (namespace) poolctl_dry_run == 1
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: Nodes of pool {{ $labels.pool }} are past maxNodeAge or unhealthy, and cannot be replaced.
          action: '`poolctl status` names them and what holds each; `poolctl explain node NAME` says what would lift it.'

      - alert: PoolctlPaused
        expr: max by (namespace, scope, name) (poolctl_paused) == 1
        for: 12h
        labels: {severity: info}
        annotations:
          summary: poolctl in {{ $labels.namespace }} has been paused for 12 hours ({{ $labels.scope }} {{ $labels.name }}).
          action: Run `poolctl resume` with the same scope if the pause is no longer wanted.
