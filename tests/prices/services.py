"""One loopback server that answers as AWS's, Azure's and Google's price services do, two items to a page."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlencode, urlsplit

KEY = "a-secret-key"
PAGE = 2


def product(name, price, vcpu, gib, region="us-east-1", **attributes):
    about = {
        "instanceType": name,
        "vcpu": str(vcpu),
        "memory": f"{gib:,} GiB",
        "regionCode": region,
        "operatingSystem": "Linux",
        "preInstalledSw": "NA",
        "capacitystatus": "Used",
        "marketoption": "OnDemand",
        "tenancy": "Shared",
        "productFamily": "Compute Instance",
    }
    dimension = {"unit": "Hrs", "pricePerUnit": {"USD": f"{price:.10f}"}}
    reserved = {"A.R": {"priceDimensions": {"A.R.1": {"pricePerUnit": {"USD": "999"}}}}}
    terms = {"OnDemand": {"A.B": {"priceDimensions": {"A.B.C": dimension}}}, "Reserved": reserved}
    return {"product": {"attributes": about | attributes}, "terms": terms}


def meter(name, price, suffix="", product="Virtual Machines Dsv5 Series", region="westeurope", since="2024"):
    short = name.removeprefix("Standard_").replace("_", " ") + suffix
    return {
        "currencyCode": "USD",
        "retailPrice": price,
        "armRegionName": region,
        "armSkuName": name,
        "skuName": short,
        "meterName": short,
        "productName": product,
        "unitOfMeasure": "1 Hour",
        "type": "Consumption",
        "effectiveStartDate": f"{since}-01-01T00:00:00Z",
    }


def sku(description, price, usage="OnDemand", region="us-central1"):
    money = {"currencyCode": "USD", "units": str(int(price)), "nanos": round(price % 1 * 1e9)}
    return {
        "description": f"{description} running in Americas",
        "category": {"resourceFamily": "Compute", "usageType": usage},
        "serviceRegions": [region, "us-east1"],
        "pricingInfo": [{"pricingExpression": {"usageUnit": "h", "tieredRates": [{"unitPrice": money}]}}],
    }


class Services:
    def __init__(self):
        self.products = [
            product("m6i.2xlarge", 0.384, 8, 32),
            product("m6i.2xlarge", 0.752, 8, 32, operatingSystem="Windows"),
            product("m6i.2xlarge", 0.46, 8, 32, "eu-central-1"),
            product("m6i.2xlarge", 0.42, 8, 32, tenancy="Dedicated"),
            product("c6i.xlarge", 0.17, 4, 8),
            product("m6a.2xlarge", 0.3, 8, 32),
            product("m6g.2xlarge", 0.2, 8, 32, physicalProcessor="AWS Graviton2 Processor"),
            product("t3a.2xlarge", 0.2, 8, 32),
            product("p5e.48xlarge", 0, 192, 2048, gpu="8"),
            product("m6i.metal", 6.144, 128, 512, tenancy="Dedicated", productFamily="Compute Instance (bare metal)"),
        ]
        self.spot = [
            ("c6i.xlarge", "us-east-1a", "0.061000", "2026-01-01T20:00:00.000Z"),
            ("c6i.xlarge", "us-east-1b", "0.074000", "2026-01-01T20:00:00.000Z"),
            ("c6i.xlarge", "us-east-1a", "0.099000", "2026-01-01T10:00:00.000Z"),
        ]
        self.meters = [
            meter("Standard_D8s_v5", 0.46),
            meter("Standard_D8s_v5", 0.5, since="2021"),
            meter("Standard_D8s_v5", 0.828, product="Virtual Machines Dsv5 Series Windows", since="2025"),
            meter("Standard_D8s_v5", 0.092, " Low Priority", since="2025"),
            meter("Standard_D8s_v5", 0.384, region="eastus", since="2025"),
            meter("Standard_D4s_v5", 0.23),
            meter("Standard_D4s_v5", 0.041, " Spot"),
        ]
        self.skus = [
            sku("N2 Instance Core", 0.031611),
            sku("N2 Instance Ram", 0.004237),
            sku("N2 Instance Core", 0.04, region="europe-west3"),
            sku("Commitment v1: N2 Cpu", 0.02, "Commit1Yr"),
            sku("N2 Sole Tenancy Instance Core", 0.035),
            sku("N2 Custom Instance Core", 0.033),
            sku("N2 Custom Instance Ram", 0.0044),
            sku("N2 Custom Extended Instance Ram", 0.0095),
            sku("Spot Preemptible E2 Instance Core", 0.007, "Preemptible"),
            sku("Spot Preemptible E2 Instance Ram", 0.001, "Preemptible"),
            sku("N1 Predefined Instance Core", 0.031611),
            sku("N1 Predefined Instance Ram", 0.004237),
            sku("Nvidia Tesla T4 GPU", 0.35),
            sku("Nvidia Tesla T4 GPU attached to Spot Preemptible VMs", 0.14, "Preemptible"),
            sku("Nvidia Tesla A100 GPU", 2.933908),
        ]
        self.calls = []
        self.fault = lambda number: None  # by the call's number: throttle, fail, deny, garble, hang or repeat
        self.released = threading.Event()
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._server.services = self
        self.url = f"http://127.0.0.1:{self._server.server_port}"
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()

    def environment(self, cache):
        return {
            "AWS_ENDPOINT_URL_PRICING": f"{self.url}/pricing",
            "AWS_ENDPOINT_URL_EC2": f"{self.url}/ec2",
            "POOLCTL_AZURE_PRICES_URL": f"{self.url}/azure",
            "POOLCTL_GOOGLE_PRICES_URL": f"{self.url}/google",
            "POOLCTL_GOOGLE_API_KEY": KEY,
            "POOLCTL_OFFLINE": "",
            "XDG_CACHE_HOME": str(cache),
            "no_proxy": "127.0.0.1",
        }

    def close(self):
        self.released.set()
        self._server.shutdown()
        self._server.server_close()


# By fault: the status, and the code of AWS's Price List API, of EC2 and of Google.
_ERRORS = {
    "throttle": (429, "ThrottlingException", "RequestLimitExceeded", "RESOURCE_EXHAUSTED"),
    "fail": (500, "InternalErrorException", "InternalError", "INTERNAL"),
    "deny": (403, "AccessDeniedException", "UnauthorizedOperation", "PERMISSION_DENIED"),
}


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        services, url = self.server.services, urlsplit(self.path)
        name, body = url.path.strip("/"), self.rfile.read(int(self.headers.get("Content-Length", 0))).decode()
        services.calls.append(name)
        self.mode = fault = services.fault(len(services.calls))
        if name == "google" and self.headers.get("X-Goog-Api-Key") != KEY:
            fault = "deny"
        if fault == "hang":
            services.released.wait()
        elif fault == "garble":
            self._send(200, "<html>Sign in to the network")
        elif fault in _ERRORS:
            self._refuse(name, *_ERRORS[fault])
        else:
            query = json.loads(body) if name == "pricing" else dict(parse_qsl(body or url.query))
            self._send(200, getattr(self, f"_{name}")(services, query))

    do_POST = do_GET

    def _page(self, items, token):
        start = 0 if self.mode == "repeat" else int(token or 0)
        return items[start : start + PAGE], str(start + PAGE) if start + PAGE < len(items) else ""

    def _pricing(self, services, query):
        wanted = {each["Field"]: each["Value"] for each in query["Filters"]}.items()
        found = [json.dumps(each) for each in services.products if wanted <= each["product"]["attributes"].items()]
        items, token = self._page(found, query.get("NextToken"))
        return json.dumps({"FormatVersion": "aws_v1", "PriceList": items} | ({"NextToken": token} if token else {}))

    def _ec2(self, services, query):
        items, token = self._page(services.spot, query.get("NextToken"))
        entry = "<item><instanceType>{}</instanceType><availabilityZone>{}</availabilityZone>"
        entry += "<spotPrice>{}</spotPrice><timestamp>{}</timestamp></item>"
        more = f"<nextToken>{token}</nextToken>"
        history = f"<spotPriceHistorySet>{''.join(entry.format(*each) for each in items)}</spotPriceHistorySet>"
        return f"<DescribeSpotPriceHistoryResponse>{history}{more}</DescribeSpotPriceHistoryResponse>"

    def _azure(self, services, query):
        found = [each for each in services.meters if f"armRegionName eq '{each['armRegionName']}'" in query["$filter"]]
        items, token = self._page(found, query.get("$skip"))
        link = f"{services.url}/azure?{urlencode(query | {'$skip': token})}" if token else None
        return json.dumps({"BillingCurrency": "USD", "Items": items, "NextPageLink": link, "Count": len(items)})

    def _google(self, services, query):
        items, token = self._page(services.skus, query.get("pageToken"))
        return json.dumps({"skus": items, "nextPageToken": token})

    def _refuse(self, name, status, pricing, ec2, google):
        if name == "pricing":
            self._send(max(status // 100 * 100, 400), json.dumps({"__type": pricing, "message": "no"}))
        elif name == "ec2":
            error = f"<Response><Errors><Error><Code>{ec2}</Code><Message>no</Message></Error></Errors></Response>"
            self._send(503 if status == 429 else status, error)
        else:
            self._send(status, json.dumps({"error": {"code": status, "status": google}}), {"Retry-After": "0"})

    def _send(self, status, body, headers=None):
        self.send_response(status)
        for key, value in {"Content-Length": len(body), **(headers or {})}.items():
            self.send_header(key, value)
        self.end_headers()
        self.wfile.write(body.encode())

    def log_message(self, *_):
        pass
