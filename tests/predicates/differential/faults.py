"""Ways to get a rule wrong: by file under poolctl/, a name, the right code, and what replaces it."""

FAULTS = {
    "predicates/filters/taints.py": [
        ("a cordon cannot be tolerated", "None if _CORDON.tolerated_by(pod.spec.tolerations) else True", "True"),
    ],
    "model/taints.py": [
        ("NoExecute does not filter", "in (NO_SCHEDULE, NO_EXECUTE)", "== NO_SCHEDULE"),
        ("PreferNoSchedule filters", "self.effect in (NO_SCHEDULE, NO_EXECUTE)", "True"),
        ("a toleration's effect is ignored", "(self.effect and self.effect != taint.effect)", "False"),
        ("an empty key is no wildcard", "(self.key and self.key != taint.key)", "self.key != taint.key"),
        ("a toleration's value is ignored", "self.value == taint.value", "True"),
    ],
    "model/selectors.py": [
        ("NotIn needs the label", "bool(self.values) and value not in", "value is not None and value not in"),
        ("Gt includes its bound", "have > bound", "have >= bound"),
        ("an empty term matches", "if not self.expressions and not self.fields:", "if False:"),
        ("matchFields is ignored", "for each in self.fields", "for each in ()"),
    ],
    "predicates/filters/node_affinity.py": [
        ("terms are ANDed", "not any(term.matches", "not all(term.matches"),
    ],
    "model/pod.py": [
        ("a port's protocol is ignored", "(other.port, other.protocol)", "(other.port, self.protocol)"),
        ("a port's address is ignored", "self.address == other.address", "True"),
        ("0.0.0.0 is one address", "ANY_ADDRESS in (self.address, other.address)", "False"),
    ],
    "kube/wire/pod_spec.py": [
        ("hostNetwork opens no port", "if spec.host_network in YES else", "if False else"),
        ("init containers hold ports", "or () if each.is_sidecar", "or ()"),
        ("sidecars hold no port", "or () if each.is_sidecar", "or () if False"),
    ],
    "kube/wire/requests.py": [
        ("a limit is no request", "limits | requests", "requests"),
        ("sidecars end", "not init or container.is_sidecar", "not init"),
        ("init containers keep running", "not init or container.is_sidecar", "True"),
        ("pod-level requests are ignored", "self._peak(amounts) | self._requests", "self._peak(amounts)"),
        ("overhead is ignored", "| self._requests, self._overhead)", "| self._requests, {})"),
        ("an infeasible resize is held", "actual[part.name] if infeasible", "actual[part.name] if False"),
    ],
    "snapshot/classes.py": [
        ("a resize is ignored", "spec.requests if pod.resized is None else pod.resized", "spec.requests"),
        ("pods are not counted", ", PODS: 1}", "}"),
    ],
    "predicates/fit.py": [
        ("an exact fit is refused", "tally.values >= amount", "tally.values > amount"),
    ],
    "snapshot/pod_index.py": [
        ("finished pods hold room", "if (pod := pods[key]).finished:", "if not (pod := pods[key]):"),
    ],
    "predicates/scheduler.py": [
        ("a nomination holds nothing", "if mask[row]:", "if False:"),
        ("a nominated node is not tried first", "if len(nominated) and", "if False and"),
    ],
    "predicates/queue.py": [
        ("low priority goes first", "-priority(pod.spec)", "priority(pod.spec)"),
    ],
    "predicates/filters/spread.py": [
        ("maxSkew is 1", "counts <= self._constraint.max_skew", "counts <= 1"),
        ("minDomains is ignored", ">= self._constraint.min_domains", ">= 1"),
        ("the least count is 0", "+ (least or 0) - self._itself", "- self._itself"),
        ("a pod always counts itself", "+ (least or 0) - self._itself", "+ (least or 0) - 1"),
        ("a node needs no key", "allowed[0] = False", "allowed[0] = True"),
        ("spread's matchLabelKeys is ignored", "in constraint.match_label_keys if", "in () if"),
        ("spread counts terminating pods", "and not pod.deleting", ""),
        ("spread counts all namespaces", "pod.namespace == namespace and", ""),
        ("an empty selector counts all", "if not selector.requirements:", "if False:"),
        ("node affinity is never honoured", "if constraint.honor_affinity", "if False"),
        ("node affinity is always honoured", "if constraint.honor_affinity", "if True"),
        ("taints are never honoured", "if constraint.honor_taints", "if False"),
        ("taints are always honoured", "if constraint.honor_taints", "if True"),
        ("a domain needs only its own key", "Spread(pod, each, all_keys,", "Spread(pod, each, (each.topology_key,),"),
        ("ScheduleAnyway filters", "pod.spec.spread if each.required", "pod.spec.spread"),
    ],
    "predicates/filters/pod_affinity.py": [
        ("there is no first pod", "first = self._itself and", "first = False and"),
        ("any pod may be the first", "first = self._itself and", "first = True and"),
        ("the first pod needs no key", "self._trial.domains(self.key).ids > 0 if first", "near | True if first"),
        ("each term finds its own peer", "Together(pod, term, wanted,", "Together(pod, term, (term,),"),
        ("bound pods repel nothing", "in repellers.against(pod)", "in ()"),
        ("nodes without the key are a domain", "occupied[0] = False", "pass"),
        ("namespaces is ignored", "listed = term.namespaces or", "listed = () or"),
        ("namespaceSelector is ignored", "self.namespace_selector is not None and", "False and"),
        ("its own namespace is always covered", "() if term.namespace_selector is not None", "() if False"),
        ("a namespace lacks its name label", ", _NAMESPACE_NAME: namespace}", "}"),
        ("affinity's matchLabelKeys is ignored", '("In", term.match_label_keys)', '("In", ())'),
        ("mismatchLabelKeys is ignored", '("NotIn", term.mismatch_label_keys)', '("NotIn", ())'),
        ("affinity skips terminating pods", "lambda pod: all(term", "lambda pod: not pod.deleting and all(term"),
    ],
    "predicates/filters/disks.py": [
        ("EBS is shared read-only", ' and disk.kind != "awsElasticBlockStore"', ""),
        ("no disk is shared", "return disk.read_only and", "return False and"),
        ("RBD monitors are ignored", 'if disk.kind == "rbd" and', "if False and"),
    ],
    "predicates/filters/attachments.py": [
        ("leftover attachments are free", "self.limit(node) - strays", "self.limit(node)"),
        ("a shared volume attaches again", "len(self._shared - there)", "len(self._shared)"),
        ("shared volumes are free", "if each.driver in each.storage.shared_drivers", "if False"),
    ],
    "predicates/filters/volumes.py": [
        ("a volume is reachable everywhere", "for reach in wants.reaches:", "for reach in ():"),
        ("a zoneless node is refused", "if node.label(*ZONE_LABELS) is None:", "if False:"),
        ("beta zone labels stand alone", "node.label(zones.key, _CURRENT_LABEL[zones.key])", "node.label(zones.key)"),
        ("a shared claim is bound twice", "for mount in unbound if mount.shared]", "for mount in ()]"),
    ],
    "predicates/filters/provisioning.py": [
        ("allowedTopologies is ignored", "storage_class.allowed_topologies or None", "None"),
        ("every class provisions", 'in ("", NO_PROVISIONER)', "in ()"),
        ("storage capacity is ignored", "if tracked else", "if False else"),
        ("a claim's selected node is ignored", 'request.selected_node not in ("", node.name)', "False"),
    ],
    "predicates/filters/volume_stock.py": [
        ("a free volume serves every pod", "name not in self._taken and ", ""),
        ("a free volume serves two claims", " and name not in chosen", ""),
    ],
    "snapshot/storage.py": [
        ("a lost claim is usable", 'claim.phase == "Lost"', "False"),
        ("a deleted claim is usable", "if claim.deleting:", "if False:"),
        ("a half-bound claim is usable", "if not claim.bind_completed and", "if False and"),
        ("another pod's ephemeral claim is usable", "claim.owner_uid != pod.uid", "False"),
        ("Immediate claims wait", " and self.classes[claim.storage_class].wait_for_consumer", ""),
        ("a volume's size is ignored", "volume.size >= self.size and ", ""),
        ("volumeMode is ignored", " and volume.volume_mode == self.volume_mode", ""),
        ("access modes are ignored", "for mode in request.access_modes", "for mode in ()"),
        ("a claim's selector is ignored", "(request.selector is None or", "(True or"),
        ("a released volume is free", 'elif volume.phase in ("Available", "")', "elif True"),
        ("a volume that is set aside is ignored", "if request.reserved:", "if False:"),
        ("in-tree volumes are not counted", "_MIGRATED.get(provisioner, provisioner)", "provisioner"),
        ("a volume has one zone", '.split("__")', '.split("__")[:1]'),
    ],
    "predicates/scores/resources.py": [
        ("a missing request scores as 0", "each.spec.scored_requests[name] if scored else 0", "0"),
    ],
    "predicates/scores/pod_affinity.py": [
        ("required terms attract nothing", "_REQUIRED_TERM_WEIGHT = 1", "_REQUIRED_TERM_WEIGHT = 0"),
        ("bound pods attract nothing", "for term in others if", "for term in () if"),
    ],
    "predicates/scores/spread.py": [
        ("there is no default spread", "for each in _DEFAULTS if peers", "for each in ()"),
        ("Services do not spread", "LabelSelector.of(service_labels(pod, trial))", "LabelSelector()"),
    ],
}

# Only the clusters with device claims can show these.
DEVICE_FAULTS = {
    "kube/wire/devices.py": [
        ("a count is ignored", "else option.count or 1", "else 1"),
        ("All is one device", 'None if option.allocation_mode == "All" else ', ""),
        (
            "only the first of firstAvailable counts",
            "return self.first_available or",
            "return (self.first_available or [])[:1] or",
        ),
        (
            "firstAvailable is tried backwards",
            "return self.first_available or",
            "return (self.first_available or [])[::-1] or",
        ),
        ("a device that is monitored is held", " if each.admin_access not in YES)", ")"),
        ("a device's tolerations are ignored", "tuple(sorted(tolerations))", "()"),
    ],
    "model/devices.py": [
        ("a constraint covers every request", "return not self.requests or", "return True or"),
        ("a constraint cannot name a subrequest", " or option.name in self.requests", ""),
        ("a constraint on a request misses its subrequests", ' or option.name.partition("/")[0] in self.requests', ""),
    ],
    "snapshot/devices/selectors.py": [
        ("!= is ==", "(found == self.constant) == self.equal", "found == self.constant"),
        ("&& is ||", "False not in answers and", "True in answers and"),
    ],
    "snapshot/devices/cel.py": [
        ("an unknown domain is an error", "{domain: {} for domain in domains}", "{}"),
        ("a quantity's unit is ignored", "else parse_thousandths(text)", 'else parse_thousandths(text.rstrip("GMi"))'),
        ("versions compare as text", '== b"q" else _precedence', '== b"q" else bytes'),
        ("a pre-release comes after its release", "not parts, parts", "parts"),
    ],
    "snapshot/devices/search.py": [
        ("admin access needs a free device", "in_claim if option.admin else taken", "taken"),
        ("admin access holds a device", "0 if option.admin else chosen", "chosen"),
        ("two requests get one device", "index + 1, taken | chosen,", "index + 1, taken,"),
        ("the search never backtracks", "free &= ~self._like(device, taken)", "return"),
        ("the last device is taken first", "free & -free", "1 << free.bit_length() - 1"),
        ("the search goes on after All breaks a constraint", "if not self._thorough and", "if False and"),
        ("All is met by no device", "if not 0 < option.amount", "if not 0 <= option.amount"),
        ("matchAttribute is ignored", "self._problem.matches[match] if each & device)", "[agreeing[match]])"),
        (
            "matchAttribute holds within one request only",
            "in_claim | chosen, narrowed)",
            "in_claim | chosen, agreeing)",
        ),
    ],
    "snapshot/devices/published.py": [
        ("an old generation counts", "if each.generation == newest", "if True"),
        (
            "an incomplete pool is unusable",
            "self.slices += current",
            "self.slices += current * (len(current) == current[0].slices_in_pool)",
        ),
        ("a device's taints are ignored", "matching & ~sum(tainted)", "matching"),
        ("a slice's node selector is ignored", "if each.reach is None or", "if True or"),
        ("devices on the network are ignored", "slices += attached", "pass"),
        (
            "a missing attribute is a value",
            "if value := device.attribute(attribute):",
            "if value := (device.attribute(attribute),):",
        ),
        ("an advertised resource takes devices too", "if resource in self._advertised:", "if False:"),
    ],
    "snapshot/devices/claims.py": [
        (
            "a class's selectors are ignored",
            "(*self._classes[option.device_class].selectors, *option",
            "(*self._classes[option.device_class].selectors[:1], *option",
        ),
        ("a request's selectors are ignored", ".selectors, *option.selectors)", ".selectors,)"),
        ("a deleted device claim is usable", "if claim is None or claim.deleting:", "if claim is None:"),
        ("another pod's device claim is usable", 'claim.owner_uid not in ("", pod.uid)', "False"),
        ("an allocated claim pins nothing", "None if allocation.reach is None else", "None if True else"),
        ("a shared claim is allocated for each pod", "or count < 2:", "or True:"),
        ("slices meet no extended resource", "for each in ranked if each.extended_resource", "for each in ()"),
    ],
    "snapshot/devices/allocations.py": [
        ("a bound pod holds the first devices", "own: Ids = next(free, frozenset())", "own: Ids = frozenset()"),
        ("a claim with no pod holds nothing", "self._fixed = self._claims.allocated()", "self._fixed = set()"),
        ("shared admin access ties no pod", "inventory.ids_in(used)", "inventory.ids_in(mask)"),
        ("a placed pod holds nothing", "own |= inventory.ids_in(mask)", "pass"),
        ("a device on the network serves each node", "taken | inventory.mask_of(self._networked)", "taken"),
        (
            "a shared claim's pods may part",
            "np.arange(len(self._trial)) == claim.row",
            "np.arange(len(self._trial)) >= 0",
        ),
    ],
}
