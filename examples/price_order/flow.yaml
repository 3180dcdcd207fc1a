# split / merge: every branch gets the same value, and their objects become one.
# Works out an order's goods, shipping and discount side by side, then adds them up. Money is in cents.
#
#   fanfold run examples/price_order/flow.yaml --set coupon=WELCOME10
name: price-order
inputs:
  coupon: {type: string, default: ""}
  basket:
    type: array
    items: {type: object, required: [cents, grams, quantity]}
    default:
      - {sku: kettle, cents: 4500, grams: 1200, quantity: 1}
      - {sku: mug, cents: 850, grams: 350, quantity: 4}
nodes:
  order:
    type: transform
    value:
      cents: "{{ $var.basket.reduce((sum, line) => sum + line.cents * line.quantity, 0) }}"
      grams: "{{ $var.basket.reduce((sum, line) => sum + line.grams * line.quantity, 0) }}"
  price:    {type: split}
  goods:    {type: transform, value: {goods: "{{ $input.cents }}"}}
  shipping: {type: transform, value: {shipping: "{{ 400 + 150 * Math.ceil($input.grams / 1000) }}"}}
  discount: {type: transform, value: {discount: "{{ $var.coupon == 'WELCOME10' ? Math.round($input.cents / 10) : 0 }}"}}
  priced:   {type: merge}
  invoice:  {type: end, value: "{{ {...$input, total: $input.goods + $input.shipping - $input.discount} }}"}
edges:
  - order -> price -> goods, shipping, discount -> priced -> invoice
