-- Adds elements to a sketch.
-- KEYS  the token, the sketch
-- ARGV  the day, the ttl, then the elements
local token, sketch = unpack(KEYS)
local day, ttl = unpack(ARGV, 1, 2)
add_visitors(sketch, ttl, unpack(ARGV, 3))
delete_tokens(day, {token})
return 0
