# Flags of `proa server`, for proa-server.service. `proa server --help` lists them.
#
# listen: 0.0.0.0:6443
#
# To join other servers, with what `proa token create --role server` printed:
# join: https://192.0.2.1:6443
# token: proa1.…
