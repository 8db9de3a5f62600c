"""Views, and the copies that rearrange, join or convert a tensor's elements."""
