title: minAreaRect gives its angles in another range, which OpenCV changed on purpose
source: open-edge-platform/model_api#475
command: test_angles.py
requires: pytest
failure:
  kind: wrong-result
  test: test_a_rectangle_gives_its_angle_back
matrix:
  - sdk: opencv
    releases: [4.12.0.88, 4.13.0.92]  # 4.13.0.90 fails too, but does not import without libxcb
    fails: 4.13.0.92
    passes: 4.12.0.88
