---
{apiVersion: example.com/v1, kind: Coupon, metadata: {name: spring}}
---
{apiVersion: v1, kind: Secret, metadata: {name: payment, namespace: shop}, stringData: {key: hunter2}}
---
apiVersion: v1
kind: Event
metadata: {name: odd, namespace: shop}
involvedObject: {kind: Secret, namespace: shop, name: payment}
reason: "<b>Bold</b>"
message: "<script>window.broken = 1</script>"
