"""Plain variables, and nested tapes that watch the input: fits the curvature of a cubic."""

import tensorflow as tf

a = tf.Variable(0.0, name="a")
b = tf.Variable(tf.ones([]), dtype=tf.float32)
optimizer = tf.keras.optimizers.SGD(0.03)


def step(x):
    with tf.GradientTape() as tape:
        with tf.GradientTape() as outer:
            outer.watch(x)
            with tf.GradientTape() as inner:
                inner.watch(x)
                y = a * tf.pow(x, 3) + b * x**2
            slope = inner.gradient(y, x)
        curvature = outer.gradient(slope, x)
        loss = tf.reduce_mean(tf.square(curvature - (12 * x - 2)))
    optimizer.apply_gradients(zip(tape.gradient(loss, [a, b]), [a, b], strict=True))
    return loss


fast_step = tf.function(step, jit_compile=True)
losses = [fast_step(tf.linspace(-1.0, 1.0, 9)).numpy() for _ in range(40)]
assert abs(a.numpy() - 2) < 0.01 and abs(b.numpy() + 1) < 0.01
